"""Hosts on a private network, each a network namespace, which can be cut off and brought back."""

import uuid
from collections.abc import Sequence
from typing import Self

from faults.needs import call


class Network:
    """Hosts that are plugged into one switch. They reach each other, and nothing else.

    The switch has a namespace too, so the machine's own network is never touched.
    """

    def __init__(self, hosts: Sequence[str]) -> None:
        self._numbers = {host: number for number, host in enumerate(hosts, start=1)}
        self._prefix = f"gillespie-{uuid.uuid4().hex[:8]}"
        self._namespaces: list[str] = []

    def __enter__(self) -> Self:
        try:
            self._add_namespace("switch")
            self._configure("switch", "link add bridge0 up type bridge")
            for host in self._numbers:
                self._add_host(host)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for namespace in self._namespaces:
            call("ip", "netns", "delete", namespace)

    def address(self, host: str) -> str:
        return f"10.0.0.{self._numbers[host]}"

    def on(self, host: str) -> list[str]:
        """Return the words that make the command after them run on a host."""
        return ["ip", "netns", "exec", self._namespace(host)]

    def cut_off(self, host: str) -> None:
        """Drop all that a host sends or is sent. Its link stays up, so nobody is told."""
        self._configure("switch", f"link set {self._port(host)} nomaster")

    def bring_back(self, host: str) -> None:
        self._configure("switch", f"link set {self._port(host)} master bridge0")

    def _add_host(self, host: str) -> None:
        self._add_namespace(host)
        far_end = f"peer eth0 address {self._hardware_address(host)} netns {self._namespace(host)}"
        self._configure("switch", f"link add {self._port(host)} up type veth {far_end}")
        self._configure(host, f"address add {self.address(host)}/24 dev eth0")
        self._configure(host, "link set eth0 up")
        self._configure(host, "link set lo up")
        # Otherwise a failed look-up of the hardware address would tell that a host is gone.
        for other in self._numbers.keys() - {host}:
            entry = f"{self.address(other)} lladdr {self._hardware_address(other)}"
            self._configure(host, f"neighbour add {entry} dev eth0 nud permanent")
        self.bring_back(host)

    def _add_namespace(self, host: str) -> None:
        call("ip", "netns", "add", self._namespace(host))
        self._namespaces.append(self._namespace(host))

    def _configure(self, host: str, command: str) -> None:
        call("ip", "-netns", self._namespace(host), *command.split())

    def _namespace(self, host: str) -> str:
        return f"{self._prefix}-{host}"

    def _port(self, host: str) -> str:
        return f"port{self._numbers[host]}"

    def _hardware_address(self, host: str) -> str:
        return f"02:00:00:00:00:{self._numbers[host]:02x}"
