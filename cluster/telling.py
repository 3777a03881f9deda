"""Tell the user once of each thing that happened inside the fits, such as a traceback."""

import logging
import shlex

from discrimlab.cluster.progress import ProgressDisplay
from discrimlab.pipeline.notices import Notice, Notices
from discrimlab.pipeline.store.own_runs import own_study_file
from discrimlab.pipeline.store.writer import RunWriter

_MOST_SHOWN = 20
_log = logging.getLogger("discrimlab")


class Teller:
    def __init__(self, run: RunWriter, display: ProgressDisplay) -> None:
        self._run, self._display, self._heard = run, display, Notices()

    def hear(self, notices: Notices) -> None:
        for key, notice in notices.by_key.items():
            if len(self._heard.by_key) >= _MOST_SHOWN and key not in self._heard.by_key:
                key, notice = "", Notice("There are other messages; `replay` shows a fit's own.")
            if self._heard.add(key, notice):
                self._say(self._text(notice), self._text(notice.without_message()))

    def sum_up(self) -> None:
        """Count the warnings. Failed fits are counted in every table."""
        for key, notice in self._heard.by_key.items():
            if key and notice.replicate is None and notice.count > 1:
                self._say(f"{key.lstrip(': ')} came {notice.count:,} times.")

    def _say(self, text: str, for_the_log: str = "") -> None:
        self._display.clear()
        _log.warning(text)
        self._run.log(for_the_log or text)

    def _text(self, notice: Notice) -> str:
        text = notice.text.rstrip()
        if notice.replicate is None:
            return f"Method {notice.method}: {text}" if notice.method else text
        words = ["discrimlab", "replay", str(self._run.given_path)]
        words += ["--cell", notice.cell] if notice.cell else []
        words += ["--replicate", str(notice.replicate)]
        words += ["--method", notice.method] if notice.method else []
        if not own_study_file(self._run.path, self._run.manifest.asked):
            words.append("--stored-code")
        who = f"Method {notice.method}" if notice.method else "The population"
        where = f" of cell {notice.cell}" if notice.cell else ""
        return (
            f"{who}, in replicate {notice.replicate}{where}:\n{text}\n"
            f"The run goes on, and does not show this again. To see it alone:\n"
            f"    {shlex.join(words)}"
        )
