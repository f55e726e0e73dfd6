"""The user's settings for Go's module proxies."""

import os

from runner.ecosystems.user_settings import IndexSettings, native_config, user_text

_NAMES = ("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS")


def go_settings() -> IndexSettings:
    """The variables that are set, and otherwise the values that `go env -w` has stored."""
    file = os.environ.get("GOENV") or native_config() / "go/env"
    lines = [] if file == "off" else user_text(file).splitlines()
    stored = {name: value for name, _, value in (line.partition("=") for line in lines)}
    return IndexSettings(
        {name: value for name in _NAMES if (value := os.environ.get(name) or stored.get(name))}
    )
