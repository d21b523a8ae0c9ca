"""Runs JavaScript on local pages in a headless browser. One start serves all: each page hands on to the next."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from urllib.parse import unquote

import pytest

NAMES = {"chromium": ["chromium", "chromium-browser", "google-chrome"], "firefox": ["firefox-esr", "firefox"]}
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--enable-logging=stderr"),
]
FIREFOX_SETTINGS = {
    "browser.dom.window.dump.enabled": True,
    "focusmanager.testmode": True,  # a headless window has no focus of its own
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.preonboarding.enabled": False,
    "browser.newtabpage.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
LISTEN = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"
ASK = """<script>onload = async () => {
    let answer;
    try { answer = await (async () => { PROBE })(); } catch (error) { errors.push(`${error} ${error.stack}`); }
    const fetched = performance.getEntriesByType("resource").map((entry) => entry.name);
    (window.dump ?? console.log)(`ANSWER ${encodeURIComponent(JSON.stringify([answer, errors, fetched]))} END\\n`);
    if (NEXT) location = NEXT;
};</script>"""


def browse(browser, folder, probes, *, width, dark, seconds=240):
    """For each page's text and its probe: what the probe returned, the page's errors, and what it fetched."""
    program = next(filter(None, map(shutil.which, NAMES[browser])), None)
    if program is None:
        pytest.skip(f"there is no {browser} on PATH")
    for number, (page, probe) in enumerate(probes):
        following = f"{number + 1}.html" * (number + 1 < len(probes))
        ask = ASK.replace("NEXT", json.dumps(following)).replace("PROBE", probe)
        text = page.replace("<head>", f"<head>{LISTEN}", 1).replace("</body>", f"{ask}</body>")
        (folder / f"{number}.html").write_text(text, encoding="utf-8")
    profile = folder / "profile"
    profile.mkdir()
    if browser == "firefox":
        settings = FIREFOX_SETTINGS | {"layout.css.prefers-color-scheme.content-override": int(not dark)}
        (profile / "user.js").write_text(
            "".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in settings.items())
        )
        flags = ["--headless", "--offline", "--no-remote", "--profile", profile, f"--width={width}", "--height=900"]
    else:
        flags = [*CHROMIUM_FLAGS, f"--user-data-dir={profile}", f"--window-size={width},900"]
        flags += [f"--blink-settings=preferredColorScheme={int(not dark)}", *["--no-sandbox"] * (os.geteuid() == 0)]
    return _answers([program, *flags, (folder / "0.html").as_uri()], folder, len(probes), seconds)


def _answers(command, home, count, seconds):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    answers, said = [], []
    with subprocess.Popen(command, **pipes, start_new_session=True, env=os.environ | {"HOME": str(home)}) as process:
        watch = threading.Timer(seconds, os.killpg, [process.pid, signal.SIGKILL])
        watch.start()
        try:
            for line in process.stdout:
                said.append(line)
                answers += [json.loads(unquote(text)) for text in re.findall(r"ANSWER (\S+) END", line)]
                if len(answers) == count:
                    return answers
        finally:
            watch.cancel()
            os.killpg(process.pid, signal.SIGKILL)
    raise AssertionError(f"the browser answered for {len(answers)} of {count} pages:\n{''.join(said[-20:])}")
