"""Drives lab guests from the host: boots them, runs commands in them and reads the agent's output."""

from .agent import AGENT_PORT, NO_BPF, NO_CENSUS, Agent, Server, agent_binary, agent_binary_without_bpf
from .guest import ARM64_KERNELS, DEFAULT_KERNEL, KERNELS, Guest, Process, boot
from .metrics import Metrics, scrape
from .network import free_port, http_get, is_ready, wait_until
from .prometheus import Prometheus, prometheus
from .workload import Hog, Tally, hog

__all__ = [
    "AGENT_PORT",
    "ARM64_KERNELS",
    "DEFAULT_KERNEL",
    "KERNELS",
    "NO_BPF",
    "NO_CENSUS",
    "Agent",
    "Guest",
    "Hog",
    "Metrics",
    "Process",
    "Prometheus",
    "Server",
    "Tally",
    "agent_binary",
    "agent_binary_without_bpf",
    "boot",
    "free_port",
    "hog",
    "http_get",
    "is_ready",
    "prometheus",
    "scrape",
    "wait_until",
]
