"""The node dashboard's last sections: its ports, its adapters and kernel, and the agent itself."""

from board import Section
from columns import DEVICE
from panels import Figure, Label, graph, table
from queries import lost_ports
from scales import BYTES, BYTES_A_SECOND, COUNT, SECONDS, Scale

NODE = 'instance="$instance"'
DEVICES = f'{NODE}, device=~"$device"'

_NEEDS_COUNTERS = "Needs the agent's --collector.counters"
_PORT_STATE = Scale("locale", {0: "red", 1: "text", 2: "green"}, {0: "lost", 1: "not active", 2: "active"})
# PortPhysicalState of the InfiniBand specification, as sysfs gives it.
_LINK_STATE = Scale(
    "locale",
    words={1: "sleeping", 2: "polling", 3: "disabled", 4: "training", 5: "up", 6: "recovering", 7: "in test"},
)
_SUCCESS = Scale("locale", {0: "red", 1: "green"}, {0: "failing", 1: "working"})


def _ports() -> Section:
    def of_port(query: str) -> str:
        info = f"verbscope_port_info{{{DEVICES}}}"
        joined = f"({query}) * on (job, instance, device, port) group_left (link_layer) {info}"
        # NaN keeps a row and a column whose figure is missing, and shows as a dash.
        return f"max by (device, port, link_layer) ({joined} or NaN * {info})"

    state = f"0 * {lost_ports(DEVICES)} or 1 + verbscope_port_active{{{DEVICES}}}"
    bits = f"8 * verbscope_port_rate_bytes_per_second{{{DEVICES}}}"
    ports = table(
        "Ports",
        "A port is lost if it was active at the start of the time range, or has a firing alert.",
        Figure("State", _PORT_STATE, of_port(state), 100),
        DEVICE,
        Label("port", "Port", 60),
        Label("link_layer", "Link layer"),
        Figure("Link", _LINK_STATE, of_port(f"verbscope_port_physical_state_id{{{DEVICES}}}"), 100),
        Figure("Rate", Scale("bps"), of_port(bits), 100),
        ascending=True,
    )
    always_active = f"min_over_time(verbscope_port_active{{{DEVICES}}}[$__rate_interval])"
    active = graph(
        "Active ports",
        "How many ports of each device are active. A link that flaps shows as a comb.",
        COUNT,
        {"{{device}}": f"sum by (device) ({always_active})"},
        stacked=True,
        worst="min",
    )
    data = f"rate(verbscope_port_data_bytes_total{{{DEVICES}}}[$__rate_interval])"
    traffic = graph(
        "Traffic",
        "Data through each port.",
        BYTES_A_SECOND,
        {"{{device}}/{{port}} {{direction}}": data},
        empty=_NEEDS_COUNTERS,
    )
    events = f'verbscope_port_events_total{{{DEVICES}, counter=~".*(error|discard|downed|dropped).*"}}'
    errors = graph(
        "Port errors",
        "The standard error counters that rose in the ten minutes before, by their names in sysfs.",
        COUNT,
        {"{{device}}/{{port}} {{counter}}": f"round(increase({events}[10m])) > 0"},
        stacked=True,
        empty="None, or --collector.counters is off",
    )
    return Section("Ports and traffic", [[ports, active], [traffic, errors]], collapsed=True)


def _adapters() -> Section:
    info, key = f"verbscope_device_info{{{DEVICES}}}", "driver, model, function"
    bars = f"verbscope_device_bar_bytes * on (job, instance, device) group_left ({key}) verbscope_device_info"
    own = f"{info} * on (job, instance, device) group_left () verbscope_device_bar_bytes{{{DEVICES}}}"
    largest = f"{info} * on ({key}) group_left () max by ({key}) ({bars})"
    devices = table(
        "Devices",
        "The PCI BAR holds the doorbell pages (UARs), so an adapter with a smaller one than others of its "
        "model can be opened fewer times. The function is pf, vf or sf.",
        DEVICE,
        Label("driver", "Driver"),
        Label("model", "Model"),
        Label("firmware", "Firmware"),
        Label("function", "Function"),
        Label("pci_address", "PCI address"),
        Figure("PCI BAR", BYTES, f"{own} or NaN * {info}", 100),
        Figure("Largest of its model", BYTES, f"{largest} or NaN * {info}", 170),
        ascending=True,
    )
    switches = table(
        "Debug switches that are on",
        "Debug parameters of RDMA modules, which can flood the kernel log and slow jobs down.",
        Label("module", "Module"),
        Label("parameter", "Parameter"),
        rows=f"verbscope_debug_enabled{{{NODE}}} == 1",
        ascending=True,
    )
    log = graph(
        "Kernel log lines a second",
        "What each RDMA module writes to the kernel log.",
        COUNT,
        {"{{module}}": f"rate(verbscope_kernel_log_lines_total{{{NODE}}}[$__rate_interval])"},
    )
    return Section("Adapters and kernel", [[devices], [switches, log]], collapsed=True)


def _agent() -> Section:
    success = f"verbscope_collector_success{{{NODE}}}"
    problems = f"(verbscope_collector_problems{{{NODE}}} > 0)"
    with_cause = f"0 * {problems} + ignoring (cause) group_left () {success} or ignoring (cause) {success}"
    causes = {
        "absent": "A file or device was missing",
        "denied": "Permission was denied",
        "malformed": "A file had unexpected content",
        "io": "A read failed",
        "stuck": "A read did not return",
        "budget": "The sample ran out of time",
        "deferred": "It was put off until a later sample",
        "unavailable": "This kernel or build cannot give it",
    }
    collectors = table(
        "Collectors",
        "The agent's sources, and why one left something out. `verbscope status` gives the details.",
        Figure("State", _SUCCESS, with_cause),
        Label("collector", "Collector"),
        Label("cause", "Why figures are missing", 280, causes),
        ascending=True,
    )
    age = graph(
        "Age of the figures",
        "Time since the agent's last sample began. In a gap, the agent did not answer.",
        SECONDS,
        {"age": f"max(max_over_time(verbscope_sample_age_seconds{{{NODE}}}[$__rate_interval]))"},
    )
    return Section("The agent", [[collectors, age]], collapsed=True)


def sections() -> list[Section]:
    return [_ports(), _adapters(), _agent()]
