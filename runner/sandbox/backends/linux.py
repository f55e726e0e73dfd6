"""What the two Linux back ends share: the system's folders, and the fixes for missing namespaces."""

import glob
from pathlib import Path

from runner.formats.profile import Profile
from runner.host.programs import find_program, install_hint

TOP_FOLDERS = ("/bin", "/sbin", "/lib", "/lib32", "/lib64")
_ETC = ("alternatives", "ld.so.cache", "mime.types", "protocols", "services", "ssl/certs", "ssl/openssl.cnf")
_NETWORK_ETC = ("ca-certificates", "pki/ca-trust", "pki/tls/certs")

APPARMOR_FIX = (
    "Ubuntu 24.04 and later keep user namespaces from programs that have no AppArmor profile. Save "
    "`abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` as /etc/apparmor.d/bwrap "
    "and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
CONTAINER_FIX = (
    "In a container, start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`. Elsewhere, check that `sysctl user.max_user_namespaces` is not 0."
)


def system_roots(profile: Profile) -> list[str]:
    etc = _ETC + (_NETWORK_ETC if profile.network == "host" else ())
    return ["/usr", *TOP_FOLDERS, *(f"/etc/{name}" for name in etc), *glob.glob("/etc/java*")]


def namespace_restrictions(root: Path) -> list[tuple[str, str, str]]:
    found = []
    switch = root / "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
    if switch.exists() and switch.read_text().strip() == "1":
        found.append(("apparmor", "user namespaces are restricted", APPARMOR_FIX))
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        found.append(("container", "this is a container", CONTAINER_FIX))
    return found


def namespace_fix(root: Path) -> str:
    """Advice on what this system must change for bubblewrap to start."""
    fixes = [fix for _, _, fix in namespace_restrictions(root)] or [CONTAINER_FIX]
    return " ".join(fixes if find_program("bwrap") else [f"{install_hint('bwrap')}.", *fixes])
