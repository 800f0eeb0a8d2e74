"""Records as a release with other fields would have stored them."""

import numpy as np
from numpy.lib import recfunctions


def rearranged(records, without=None):
    """At every depth the fields are reversed, the one named `without` is gone, and one is added."""

    def changed(dtype):
        if dtype.subdtype:
            return np.dtype((changed(dtype.subdtype[0]), dtype.subdtype[1]))
        if dtype.names is None:
            return dtype
        kept = [(name, changed(dtype[name])) for name in dtype.names[::-1] if name != without]
        return np.dtype([("obsolete", "f4"), *kept])

    result = np.ones(records.shape, changed(records.dtype))
    recfunctions.assign_fields_by_name(result, records, zero_unassigned=False)
    return result
