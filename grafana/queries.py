"""PromQL that more than one dashboard uses."""

# The labels that can name a workload, from the least telling to the most. One pod may run several jobs.
OWNER_KINDS = ("scope", "comm", "unit", "pod_uid", "pod_name", "batch_job_id", "slurm_job_id")


def fullness(selector: str) -> str:
    """Use against the limit for each device and resource, with peaks where the agent has them."""
    return (
        f"(verbscope_device_used_peak{{{selector}}} or verbscope_device_used{{{selector}}})"
        f" / verbscope_device_limit{{{selector}}}"
    )


def unintended_fullness(scope: str, resources: str = "") -> str:
    """The same without the contexts of Omni-Path and TrueScale, which would hide everything else.

    A job that fills such a node takes them all by design. `scope` selects devices.
    """
    selector = f'{scope}, resource=~"{resources}"' if resources else scope
    devices = f'verbscope_device_info{{{scope}, driver=~"hfi1|qib"}}'
    contexts = f'label_replace({devices}, "resource", "context", "", "")'
    return f"{fullness(selector)} unless on (job, instance, device, resource) {contexts}"


def _copy_last_present(query: str, target: str, replacement: str) -> str:
    for kind in OWNER_KINDS:
        value = replacement.format(kind=kind)
        query = f'label_replace({query}, "{target}", "{value}", "{kind}", "(.+)")'
    return query


def with_workload(query: str) -> str:
    """Adds the label `workload`: the value of the most telling label that names the owner."""
    return _copy_last_present(query, "workload", "$1")


def with_workload_link(query: str) -> str:
    """Also adds `kind`, the name of that label, which the workload dashboard needs to find it."""
    return _copy_last_present(with_workload(query), "kind", "{kind}")
