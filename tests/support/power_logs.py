"""Lines of made-up power logs."""

import datetime as dt
import json

START = dt.datetime.fromisoformat("2024-03-04 10:00:00")
MARKER = '"END OF RECORDING SEGMENT"'


def at(seconds):
    return START + dt.timedelta(seconds=seconds)


def smi_stamp(seconds):
    return f"{at(seconds):%Y/%m/%d %H:%M:%S.%f}"[:-3]


def smi_lines(samples):
    return ["timestamp, index, power.draw [W]", *(f"{smi_stamp(t)}, 0, {watts:.2f} W" for t, watts in samples)]


def aipowermeter_line(seconds, **metrics):
    return json.dumps({"date": str(at(seconds)), "metrics": metrics})


def aipowermeter_lines(samples):
    return [aipowermeter_line(seconds, gpu={"nvidia_draw_absolute": watts}) for seconds, watts in samples]


def joules(summary):
    return {name: channel["joules"] for name, channel in summary["channels"].items()}
