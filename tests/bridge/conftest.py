from uuid import uuid4

import pytest

from trajecta_bridge import call


@pytest.fixture
def run_r(tmp_path):
    """Run R code as the body of a function of the given arguments."""

    def run(body, on_output=None, **arguments):
        script = tmp_path / f"{uuid4()}.R"
        script.write_text(f"f <- function({', '.join(arguments)}) {{ {body} }}\n", "utf-8")
        return call(script, "f", arguments, on_output=on_output)

    return run
