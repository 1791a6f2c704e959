"""The native sampler's compiled moves. docs/sampler.md gives the mathematics.

Subjects are the last axis of every array, so that the small per-subject factorisations run as
vector instructions across subjects. Arguments have fixed letters: the data ``d``, prior ``p``,
state ``s``, mixture ``m`` and event ``e``. The last two are None in a model without them, and
their code is then not compiled.
"""
