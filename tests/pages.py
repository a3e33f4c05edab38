"""What the tests of the trace page and of the playground share."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import pytest

_LOOKS_FOR_A_DOWNLOAD = 100
_PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "browser.download.alwaysOpenPanel": False,  # These two would take the keyboard's focus.
    "browser.download.viewableInternally.enabledTypes": "",
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # Whatever else it would ask for has a name. The tests' do not.
}

# In pixels on the screen, so with the scale of a diagram.
SMALLEST_TEXT = """() => Math.min(...[...document.body.querySelectorAll("*")]
  .filter((one) => one.checkVisibility() && [...one.childNodes].some((n) => n.data?.trim()))
  .map((one) => parseFloat(getComputedStyle(one).fontSize) * (one.getScreenCTM?.().a ?? 1))
  .map((size) => Math.round(100 * size) / 100))"""


def needed(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"these tests need `{names[0]}` on PATH")


# Firefox is slower, and `make test` has no time to spare.
BROWSERS = ["chromium", pytest.param("firefox", marks=pytest.mark.soundness)]


@contextmanager
def launched(name):
    from playwright.sync_api import Page, sync_playwright

    program = needed(*_PROGRAMS[name])
    with sync_playwright() as playwright, TemporaryDirectory() as downloads:
        if name == "chromium":
            yield playwright.chromium.launch(executable_path=program, args=_QUIET)
            return
        with patch.object(Page, "expect_download", lambda page: _download(page, Path(downloads))):
            yield playwright.firefox.launch(
                channel="moz-firefox",  # An ordinary Firefox, driven over WebDriver BiDi.
                executable_path=program,
                firefox_user_prefs=_QUIET_FIREFOX,
                downloads_path=downloads,
            )


@contextmanager
def _download(page, folder):
    """Playwright does not hear of a link's download from Firefox, so this watches the folder."""
    for old in folder.iterdir():
        old.unlink()
    yield (download := SimpleNamespace())
    for _ in range(_LOOKS_FOR_A_DOWNLOAD):
        match list(folder.iterdir()):
            case [file] if file.suffix != ".part" and file.stat().st_size:
                download.value = SimpleNamespace(path=file.resolve, suggested_filename=file.name)
                return
        page.wait_for_timeout(100)
    pytest.fail(f"no one file was downloaded, but {list(folder.iterdir())}")
