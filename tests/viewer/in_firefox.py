"""Goes through the demo's report and viewer in Firefox. `test_firefox.py` runs it."""

import shutil
import sys
from pathlib import Path

from marionette_driver import By, Wait
from marionette_driver.errors import JavascriptException
from marionette_driver.marionette import Marionette

from tests.viewer.viewing import served
from trialbook.viewer.labeller import Labeller

_COMPLAINTS = """return Services.console.getMessageArray()
    .filter(each => each instanceof Ci.nsIScriptError)
    .filter(each => arguments[0].some(start => each.sourceName.startsWith(start)))
    .filter(each => !(each.flags & (each.warningFlag | each.infoFlag))).map(each => each.message)"""


class Firefox(Marionette):
    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def until(self, script):
        Wait(self, timeout=30, ignored_exceptions=JavascriptException).until(
            lambda _: self.execute_script(f"return document.readyState === 'complete' && ({script})"),
            message=script,
        )

    def press(self, key):
        self.actions.sequence("key", "keys").send_keys(key).perform()

    def fits(self):
        return self.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    def complaints(self, *addresses):
        with self.using_context("chrome"):
            return self.execute_script(_COMPLAINTS, [addresses])

    def keep(self, path):
        path.write_bytes(self.screenshot(format="binary", full=False))


def read_report(firefox, report):
    firefox.navigate(report.as_uri())
    assert "careful" in firefox.one("body").text and firefox.fits()
    firefox.keep(report.with_name("report.png"))
    assert [firefox.one(f"#panel-{at}").is_displayed() for at in (1, 2)] == [True, False]
    firefox.one("label:has(#choice-2)").click()
    assert [firefox.one(f"#panel-{at}").is_displayed() for at in (1, 2)] == [False, True]
    assert any(chart.rect["width"] > 200 for chart in firefox.all("svg"))
    trial = firefox.one("#failures details")
    before = trial.rect["height"]
    trial.find_element(By.TAG_NAME, "summary").click()
    assert trial.rect["height"] > before + 200


def browse(firefox, address, folder):
    firefox.navigate(address)
    assert firefox.one("#found").text == "648 trials"
    firefox.one("#search").send_keys("CARD meal-01\ue007")
    firefox.until("location.search.includes('CARD')")
    assert firefox.all("#list mark") and 0 < len(firefox.all("#list tbody")) <= 12

    for box in firefox.all("#list [name=id]")[:2]:
        box.click()
    firefox.one("#list .task a").click()
    firefox.until("document.querySelector('#position')?.textContent.startsWith('1 of')")
    assert firefox.all("#opened mark") and firefox.fits()
    firefox.keep(folder / "trial.png")
    firefox.press("j")
    firefox.until("document.querySelector('#position')?.textContent.startsWith('2 of')")
    firefox.press("u")
    firefox.until("document.querySelectorAll('#list :checked').length === 2")
    firefox.press("c")
    firefox.until("new URLSearchParams(location.search).getAll('id').length === 2")
    assert firefox.fits()
    firefox.keep(folder / "pair.png")

    firefox.navigate(f"{address}grid")
    assert len(firefox.all(".grid .square")) == 648
    firefox.one("option[value='system:careful']").click()
    firefox.until("document.querySelector('.gain') !== null")
    firefox.keep(folder / "grid.png")


def label(firefox, address, token, folder):
    firefox.navigate(f"{address}label?token={token}")
    firefox.one("button.go").click()
    firefox.until("document.querySelector('a.go') !== null")
    firefox.one("a.go").click()
    firefox.until("document.querySelector('#labels') !== null")
    firefox.press("n")
    firefox.until("document.querySelector('#labels output').textContent === 'Saved'")
    firefox.refresh()
    assert [each.text for each in firefox.all("#labels :checked + span")] == ["No"]
    firefox.keep(folder / "label.png")


def main(book, report):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    folder = report.parent
    options = {
        "app": "fxdesktop",
        "headless": True,
        "workspace": str(folder),
        "gecko_log": str(folder / "log"),
    }
    firefox = Firefox(bin=program, app_args=["--remote-allow-system-access"], **options)
    try:
        firefox.start_session()
        firefox.set_window_rect(width=1360, height=900)
        read_report(firefox, report)
        labeller = Labeller("human")
        with served(book, labeller=labeller) as address:
            browse(firefox, address, folder)
            label(firefox, address, labeller.token, folder)
            assert firefox.complaints(address, report.as_uri()) == []
            # An error in a page must show up, or the line above would prove nothing.
            inline = "Object.assign(document.createElement('script'), {text: '1'})"
            firefox.execute_script(f"document.head.append({inline})")
            Wait(firefox, timeout=10).until(lambda _: firefox.complaints(address, ""))
    finally:
        firefox.cleanup()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
