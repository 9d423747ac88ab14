"""What pickle needs beyond a model's own state."""

import copyreg

from kiln import _core

# The type of `model.run`, which is what a pool of processes is usually sent.
_BoundMethod = type(_core.Model.run.__get__(object()))

copyreg.pickle(_BoundMethod, lambda method: (getattr, (method.__self__, method.__name__)))
# Left to themselves, the protocols before 2 refuse a native class.
copyreg.pickle(_core.Model, lambda model: model.__reduce_ex__(2))
copyreg.pickle(_core.Snapshot, lambda snapshot: snapshot.__reduce_ex__(2))
