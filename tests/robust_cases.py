"""The data behind tests/reference/robust.json."""

from support import reference

from bvmzoo.models import cox, dataset, partially_linear

COX = {
    "cluster_pairs": {"time": "time", "event": "status", "cluster": "id"},
    "cluster_recurrent": {"time": "stop", "event": "event", "entry": "start", "cluster": "id"},
    "sampling_weights": {"time": "dtime", "event": "death", "sampling_weights": "iptw"},
    "robust_plain": {"time": "rfstime", "event": "status"},
    "split_rows": {"time": "time", "event": "status", "entry": "tstart"},
}
REGRESSIONS = {
    "unequal_variances": {"y": "nettfa", "smooth": "age"},
    "clustered_regression": {"y": "log_violent", "smooth": "year", "cluster": "state"},
}


def reference_data(name):
    known = reference("robust")[name]
    module, options = (cox, COX[name]) if name in COX else (partially_linear, REGRESSIONS[name])
    return module.data(dataset(known["data"].removesuffix(".csv")), covariates=list(known["coef"]), **options)
