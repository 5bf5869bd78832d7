"""Decides what a stage of the job keeps of the other stages' outputs in its workdir.

`results.json` and `export/` always belong to the settings in `config.json`. A stage therefore keeps
a later stage's results only if it has arrived at what they were computed from, and `config.json`
then keeps that stage's settings too.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from semicot_jax.config import first_defaults, flatten
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.runtime import hosts
from semicot_jax.workdir.pins import Pins
from semicot_jax.workdir.replaced import EarlierRun, same_students, set_aside_export
from semicot_jax.workdir.workdir import PREVIOUS, Workdir

Record = Mapping[str, Any]  # the contents of `config.json`

_OF_STUDENTS = ("train.", "student", "user_code", "fingerprints.open")
_IN_WORDS = {
    "teacher": "the model of model.name",
    "student": "the model that the student starts from",
    "task": "the task",
    "user_code": "the source of the method's parts",
    "fingerprints.chains": "the chains of data.chains",
    "fingerprints.open": "the examples of data.open",
    **{
        f"fingerprints.{split}": f"the {split} questions"
        for split in ("labeled", "validation", "unlabeled", "calibration")
    },
}


def has_pool(workdir: Workdir) -> bool:
    """Returns whether a run has gated a pool here, or has trained on one."""
    marks = "decisions.jsonl", f"{PREVIOUS}/decisions.jsonl", "export", "checkpoints"
    return any((workdir.path / name).exists() for name in marks)


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stage that is about to replace a workdir's outputs. All hosts must call its methods.

    Attributes:
        workdir: Its workdir.
        record: Its own `config.json`.
        earlier: What the workdir held when the stage began. Only host 0 knows.
    """

    workdir: Workdir
    record: Record
    earlier: EarlierRun

    def keep_or_set_aside_export(self) -> Record:
        """For `sample`, sets aside the student of another pool. Returns the config to record."""
        if self.earlier.has_export and not self._changes(self.earlier.config, of_students=False):
            return self._merged(self.earlier.config)
        set_aside_export(self.workdir, self.earlier)
        return self.record

    def with_later_results(self, own: dict[str, Any]) -> dict[str, Any]:
        """Adds to the results of `sample` or `train` those of later stages that still hold."""
        last, trains = EarlierRun.read(Workdir(self.workdir.path / PREVIOUS)), "train" in own
        if not last.results or self._changes(last.config, of_students=trains):
            return own
        if not self._has_gate_of(last, own["gate"]):
            if not trains:
                set_aside_export(self.workdir, self.earlier)
                self.workdir.write_json("config.json", self.record)
            return own
        if trains:
            holds = last.results["arms"] and same_students(last.results["train"], own["train"])
        else:  # a run that was interrupted since may have replaced the student
            since = dataclasses.replace(self, record=self.earlier.config)
            has_later = last.results["arms"] or last.results["train"]
            holds = has_later and not since._changes(last.config, of_students=True)
        if not holds:
            return own
        self.workdir.write_json("config.json", self._merged(last.config))
        for name in ("predictions.jsonl", "demonstrations.jsonl"):
            if (path := self.workdir.path / PREVIOUS / name).exists():
                self.workdir.write(name, path.read_bytes())
        return last.results | own

    def require_same_inputs(self, test_copies: int) -> None:
        """For `evaluate`, refuses to replace a pool or a student that has other inputs.

        `test_copies` counts the test questions that were removed from the other splits.
        """
        config = self.earlier.config
        changes = self._changes(config, of_students=self._has_student) if config else []
        copies = (
            f" {test_copies:,} copies of test questions are among the others, and must be left out "
            "of sampling and training too."
        )
        hosts.require(
            not changes,
            f"{self.workdir.path} holds the results of a run that differs in "
            f"{', '.join(changes[:6]) or 'its settings'}."
            f"{copies if test_copies and any('questions' in each for each in changes) else ''} "
            "To test that run, repeat its flags. To replace it, run the earlier stages with these "
            "flags first. To test a model on its own, use another workdir.",
        )

    def require_test_file(self) -> None:
        """For `sample` and `train`, refuses to take in the test questions that were left out."""
        earlier: Record = self.earlier.config or {}
        now = self.record
        had = earlier and has_pool(self.workdir) and earlier["config"]["data"]["test"]
        dropped = had and not now["config"]["data"]["test"]
        hashes = earlier.get("data", now["data"])
        splits = "labeled", "validation", "unlabeled"
        hosts.require(
            not dropped or all(hashes.get(name) == now["data"][name] for name in splits),
            f"The last run in {self.workdir.path} had a test file, and without it this run has "
            "other questions to learn from, perhaps test questions among them. Add "
            f"--config.data.test={had or 'FILE'}, or use another workdir.",
        )

    def require_student(self, train: Mapping[str, Any] | None) -> None:
        """For `evaluate`, refuses to write results that lack the workdir's finished student."""
        hosts.require(
            bool(train) or not self._has_student,
            f"{self.workdir.cache / 'checkpoints'} has no finished student of these settings, so "
            "the one that was trained here cannot be tested. Run workflow=train with these flags, "
            "or name its export in model.name and use another workdir.",
        )

    @property
    def _has_student(self) -> bool:
        return self.earlier.has_export or bool((self.earlier.results or {}).get("train"))

    def _has_gate_of(self, last: EarlierRun, gate: Mapping[str, Any] | None) -> bool:
        """Returns whether the gate has decided as it did for the later stages of `last`.

        Their settings have a say in that: later rounds, for example, take calibration questions.
        """
        merged = self._merged(last.config)["config"]
        if self.workdir.shared_cache and fingerprint(merged) != fingerprint(self.record["config"]):
            return False  # a sweep knows a trial by its whole config, so it cannot keep another's
        if last.config.get("code") != self.record["code"]:
            # A later release may read the chains differently, and the pins keep the student.
            return bool(last.results["gate"]) == bool(gate)
        return fingerprint(last.results["gate"]) == fingerprint(gate)

    def _changes(self, other: Record, of_students: bool) -> list[str]:
        """Names the inputs of the pool, and perhaps of the students, that differ in `other`."""
        now, then = self._inputs(self.record), self._inputs(other)
        # A record from an earlier release lacks the fields that were added since.
        defaults = json.loads(json.dumps(first_defaults()))
        names = [*now, *(name for name in then if name in _IN_WORDS and name not in now)]
        return [
            _IN_WORDS.get(name) or f"{name} ({before!s:.40}, now {now[name]!s:.40})"
            for name in names
            if (before := then.get(name, defaults.get(name))) != now.get(name)
            and (of_students or not name.startswith(_OF_STUDENTS))
        ]

    def _inputs(self, record: Record) -> dict[str, Any]:
        # The first releases recorded only the teacher's revision.
        record = {"student_revision": record.get("model_revision"), **record}
        inputs = Pins(self.workdir, record).inputs(record["config"]["train"]["method"])
        return json.loads(json.dumps(dict(flatten(inputs), user_code=record.get("user_code"))))

    def _merged(self, other: Record) -> Record:
        """Returns this stage's record with the later stages' settings and inputs from `other`."""
        own, theirs = self.record["config"], other["config"]
        later = {
            "data": ("test", "num_test", "open"),
            "demonstrations": ("num_pseudo", "strategy"),
            "evaluation": own["evaluation"],
            "train": own["train"],
        }
        config = own | {
            title: own[title]
            | {name: theirs[title][name] for name in names if name in theirs[title]}
            for title, names in later.items()
        }
        kept = ("data", "user_code", "model_revision", "student_revision")
        return {**self.record, **{n: other[n] for n in kept if other.get(n)}, "config": config}
