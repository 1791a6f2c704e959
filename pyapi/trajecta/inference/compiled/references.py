"""Named tuples passed by reference.

numba passes one as all the fields of all its arrays, which are hundreds of arguments, and it
optimises a function again within each function above it. Both make compilation slow.
"""

import hashlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Symbols would otherwise spell out every field's type."""
        return hashlib.sha256(self.name.encode()).hexdigest()[:12], ()


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _FieldType(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        return kind.target[kind.target.fields.index(name)]


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, kind: _Reference, value: Any, name: str) -> Any:
    for attribute in ("noinline", "optsize", "minsize"):
        builder.function.attributes.add(attribute)
    return builder.load(cgutils.gep_inbounds(builder, value, 0, kind.target.fields.index(name)))


def _by_reference(typing: Any, fields: Any) -> Any:
    """Stand for a named tuple, or None, until the calling function returns.

    A function that reads a field is compiled for size, and its loops are not vectorised. Long
    loops belong in functions that take only arrays and numbers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if fields == types.none:
            return arguments[0]
        return cgutils.alloca_once_value(builder, arguments[0])

    return (fields if fields == types.none else _Reference(fields))(fields), generate


by_reference: Any = intrinsic(_by_reference)
