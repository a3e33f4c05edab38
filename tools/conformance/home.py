"""Writes a Codex home that knows one model, the puppet, and has all else turned off."""

import json
from pathlib import Path

from hocket_actors import Config, Version

# `instant_interrupt` would make a follow-up abandon the model's request under way.
_OFF = """
api_key_model_discovery apps browser_use computer_use daemon_auto_start daemon_updates
enable_request_compression goals hooks image_generation in_app_updates instant_interrupt memories
plugin_sharing plugins remote_plugin shell_snapshot shell_tool skill_mcp_dependency_install
system_proxy_fallback tool_suggest unbounded_connection_retries unified_exec
"""


def write_home(home: Path, port: int, config: Config) -> None:
    catalogue = home / "catalog.json"
    settings: dict[str, object] = {
        "model": "puppet",
        "model_provider": "puppet",
        "model_catalog_json": str(catalogue),
        "model_providers.puppet.name": "puppet",
        "model_providers.puppet.base_url": f"http://127.0.0.1:{port}/v1",
        "model_providers.puppet.wire_api": "responses",
        "model_providers.puppet.request_max_retries": 0,
        "model_providers.puppet.stream_max_retries": 0,
        "model_providers.puppet.supports_websockets": False,
        "approval_policy": "never",
        "sandbox_mode": "read-only",
        "web_search": "disabled",
        "check_for_update_on_startup": False,
        "cli_auth_credentials_store": "file",
        "analytics.enabled": False,
        "feedback.enabled": False,
        **{f"otel.{kind}exporter": "none" for kind in ("", "trace_", "metrics_")},
        **{f"features.{feature}": False for feature in _OFF.split()},
        **_limits(config),
    }
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    (home / "config.toml").write_text("".join(lines))
    model = {
        "slug": "puppet",
        "display_name": "puppet",
        "base_instructions": "puppet",
        "priority": 1,
        "visibility": "list",
        "shell_type": "disabled",
        "supported_in_api": True,
        "supported_reasoning_levels": [],
        "support_verbosity": False,
        "supports_parallel_tool_calls": True,
        "experimental_supported_tools": [],
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "multi_agent_version": config.version,  # Or else a child gets no V2 tools.
    }
    catalogue.write_text(json.dumps({"models": [model]}))


def _limits(config: Config) -> dict[str, object]:
    if config.version is Version.V1:
        return {
            "features.multi_agent": True,
            "features.multi_agent_v2": False,
            "agents.max_threads": config.max_registered,
            "agents.max_depth": config.max_depth,
        }
    return {
        "features.multi_agent_v2.enabled": True,
        "features.multi_agent_v2.max_concurrent_threads_per_session": config.capacity + 1,
        "features.multi_agent_v2.min_wait_timeout_ms": 1,
    }
