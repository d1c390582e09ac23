"""The teacher beside the live detector, at full and a quarter of the beams: python test/labelling/figures.py DATASET"""

import sys
import tempfile
import time
from pathlib import Path

from fusion_perception.config.rig import Rig
from fusion_perception.detectors.loading import load_detector
from fusion_perception.detectors.settings import DetectorSettings
from fusion_perception.recordings.results import jsonl_writer
from fusion_perception.runner import OfflineRunner
from fusion_perception.tools.autolabel.job import label_recording
from fusion_perception.tools.autolabel.teacher import Teacher
from fusion_perception.tools.evaluation.centre_ap import FAR_CENTRE
from fusion_perception.tools.evaluation.pool import count_points
from fusion_perception.tools.evaluation.scorer import Scorer
from fusion_perception.tools.evaluation.subjects import open_subject

if __name__ == "__main__":
    subject = open_subject(Path(sys.argv[1]), None, Rig(), "", [], detects=True)
    scorer = Scorer({subject: [count_points(sample) for sample in subject.samples]})
    detector = load_detector(DetectorSettings(min_score=0.05), print)
    teacher = Teacher(DetectorSettings(), print)
    for step in (1, 4):
        (recording,) = subject.recordings(step)
        with tempfile.TemporaryDirectory() as scratch:
            live = Path(scratch, "live.jsonl")
            folder = Path(scratch, "set")
            with jsonl_writer(live) as write:
                for frame in OfflineRunner(recording, Rig()).run(detector):
                    write(frame)
            began = time.process_time()
            done = label_recording(recording, OfflineRunner(recording, Rig()).calibrated(), teacher, folder)
            megabytes = sum(file.stat().st_size for file in folder.rglob("*")) / 1e6
            print(
                f"A frame takes {(time.process_time() - began) / done.frames:.2f} core s and",
                megabytes / done.frames,
                "MB",
            )
            for name, path in (("live", live), ("teacher", folder / "detections.jsonl")):
                print(f"One beam in {step}, {name}:", FAR_CENTRE.score(scorer.pool(scorer.own_boxes(path))).rows["car"])
