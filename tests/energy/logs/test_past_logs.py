import csv
import gzip
import io
import json
import sys

import pytest

from tests.support.power_logs import aipowermeter_line, at, smi_lines
from wattrun.cli import main
from wattrun.energy.logs import Stated, find_logs, summarize_logs
from wattrun.errors import InputError
from wattrun.report.csv_export import to_csv
from wattrun.spec.experiment import Experiment
from wattrun.store.location import Location

SMI = smi_lines([(0, 100), (2, 200)])


@pytest.fixture
def wattrun_energy(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
        monkeypatch.setattr(sys, "argv", ["wattrun", "energy", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_files_folders_and_globs_give_each_log_once(save, wattrun_energy):
    for name in ("a.csv", "old/b.txt", "old/deep/c"):
        save(SMI, name)
    save(["# Power, over time", "", "time, power", "see, above"], "old/README.md")
    save(["epoch,loss", "1,0.5"], "old/metrics.csv")
    code, out, _ = wattrun_energy("a.csv", "old", "*.csv", "--json", "--per", "4")
    logs = json.loads(out)["logs"]
    assert (code, [log["path"] for log in logs]) == (0, ["a.csv", "old/b.txt", "old/deep/c"])
    assert logs[0]["channels"]["gpu"] == {
        "joules": 300,
        "covered_seconds": 2,
        "mean_watts": 150,
        "peak_watts": 200,
        "estimated": False,
        "joules_per_item": 75,
    }


def test_an_unreadable_log_is_named_and_the_others_are_still_shown(save, wattrun_energy):
    save(SMI, "old/a.csv")
    save("", "old/power_metrics.json")
    code, out, err = wattrun_energy("old")
    assert (code, "300.0" in out) == (2, True)
    assert "old/power_metrics.json: it is empty" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "No power log was found at absent.csv"),
        (["a.csv", "--per", "0"], "--per"),
        (["a.csv", "--interval", "nan"], "--interval"),
        (["a.csv", "--power", "gpu"], "once for each channel"),
        (["a.csv", "--power", "npu=power.draw [W]"], "no channel"),
        (["a.csv", "--json", "--csv"], "not both"),
    ],
)
def test_bad_arguments_exit_with_2(save, wattrun_energy, arguments, cause):
    save(SMI, "a.csv")
    code, out, err = wattrun_energy(*arguments)
    assert (code, out, cause in err) == (2, "", True)


def test_csv_output_keeps_a_file_name_from_running_as_a_formula(save, wattrun_energy):
    save(SMI, "=1+1.csv")
    row = next(csv.DictReader(io.StringIO(wattrun_energy("=1+1.csv", "--csv")[1])))
    assert (row["path"], row["channel"], row["joules"]) == ("'=1+1.csv", "gpu", "300.0")


def test_csv_export_defuses_text_and_leaves_numbers_alone():
    text = to_csv([{"@a": -1, "b": " -2+3"}, {"c": "x\r=1", "b": None}])
    assert list(csv.reader(io.StringIO(text, newline=""))) == [
        ["'@a", "b", "c"],
        ["-1", "' -2+3", ""],
        ["", "", "x\r=1"],
    ]


@pytest.mark.parametrize(("year", "grid"), [(2022, 67), (2015, 60), (2030, 79.23)])
def test_totals_add_disjoint_channels_only_and_use_the_nearest_years_grid(save, tmp_path, year, grid):
    cpu = {"intel_power": 40, "total_cpu_power": 30, "total_dram_power": 5, "psys_power": 90}
    gpu = {"per_gpu_power_draw": {"0": 20, "1": 80}, "per_gpu_attributable_power": {"all": 70}}
    save([aipowermeter_line(t, cpu=cpu, gpu=gpu) for t in (0, 1)], "old/a/power_metrics.json")
    save(["power.draw [W]", "10 W", "10 W"], "old/untimed.csv")
    save(["run_id,duration,cpu_energy,energy_consumed", "a,1,0.001,0.001"], "old/emissions.csv")
    save("junk", "old/b/power_metrics.json")
    experiment = Experiment(name="old", logs="old", energy={"region": "us-west1", "log_interval": 3})
    logs = [Location(source.uri) for source in find_logs(Location(str(tmp_path / "old")))]
    totals = summarize_logs(experiment, logs, year)
    energy = totals.energy
    assert energy.devices == pytest.approx({"gpu": 130, "cpu": 3640, "dram": 5})
    assert (energy.measured_joules, energy.estimated_joules) == pytest.approx((175, 3600))
    assert sum(energy.phases.values()) == energy.joules
    assert totals.co2e_grams == pytest.approx(3775 / 3.6e6 * grid * 1.1)
    assert (len(totals.logs), len(totals.unreadable)) == (3, 1)


def total_joules(folder, **energy):
    experiment = Experiment(name="old", logs="old", energy=energy)
    sources = find_logs(Location(str(folder)), Stated.in_settings(experiment.energy))
    return summarize_logs(experiment, [Location(source.uri) for source in sources], 2024).energy.joules


def ten_seconds(start, column="index", name="0", zone=""):
    return [f"ts,{column},power_w", *(f"{at(start + t)}{zone},{name},100" for t in range(11))]


@pytest.mark.parametrize(
    "logs",
    [
        (ten_seconds(0), ten_seconds(5)),
        (ten_seconds(0), [aipowermeter_line(t, gpu={"nvidia_draw_absolute": 100}) for t in range(11)]),
        (ten_seconds(0), ["timestamp,run_id,duration,gpu_energy,energy_consumed", f"{at(15)},a,10,{1 / 3600},1"]),
        (ten_seconds(0), ten_seconds(-7200, zone="Z")),
        [["# gpu pwr", *["0 100"] * 11]] * 2,
    ],
    ids=["partly", "two tools", "codecarbon", "local time and UTC", "copies without times"],
)
def test_logs_that_may_be_of_one_device_and_time_are_added_only_when_told(save, tmp_path, logs):
    for name, lines in zip("ab", logs, strict=True):
        save(lines, name)
    with pytest.raises(InputError, match=r"same gpu.*energy\.log_overlap"):
        total_joules(tmp_path)
    assert total_joules(tmp_path, log_overlap="add") == pytest.approx(2000)


@pytest.mark.parametrize(
    "logs",
    [
        (ten_seconds(0), ten_seconds(10)),
        (ten_seconds(0), ten_seconds(0, name="1")),
        (ten_seconds(0, "uuid", "GPU-a"), ten_seconds(0, "uuid", "GPU-b")),
        (ten_seconds(0, "host", "a"), ten_seconds(0, "host", "b")),
        (ten_seconds(0), [aipowermeter_line(t, cpu={"intel_power": 100}) for t in range(11)]),
    ],
    ids=["time", "index", "uuid", "host", "kind"],
)
def test_logs_that_are_known_to_differ_are_added(save, tmp_path, logs):
    for name, lines in zip("ab", logs, strict=True):
        save(lines, name)
    assert total_joules(tmp_path) == 2000


def test_named_columns_find_and_read_a_folder_from_the_command_and_an_experiment(save, tmp_path, wattrun_energy):
    save(["Zeit;Karte;Steckdose", "0;100,5;300", "2;100,5;300"], "old/a")
    out = wattrun_energy("old", "--time", "Zeit", "--power", "gpu=Karte", "--power", "total=3", "--json")[1]
    channels = json.loads(out)["logs"][0]["channels"]
    assert (channels["gpu"]["joules"], channels["total"]["joules"]) == (201, 600)
    assert total_joules(tmp_path, log_time="Zeit", log_power={"gpu": "Karte", "total": 3}) == 600


def test_no_readable_log_gives_nulls_with_a_reason():
    totals = summarize_logs(Experiment(name="old", logs="old"), [], 2024)
    assert (totals.energy.joules, totals.co2e_grams, bool(totals.energy.unknown_because)) == (None, None, True)


def test_logs_in_cloud_storage_are_found_and_read(gcs, wattrun_energy):
    content = "\n".join(SMI).encode()
    Location(f"{gcs}/old/2024/a.csv").write_bytes(content)
    Location(f"{gcs}/old/2024/b.gz").write_bytes(gzip.compress(content))
    for pattern in (f"{gcs}/old", f"{gcs}/old/**/*.*"):
        code, out, _ = wattrun_energy(pattern, "--json")
        assert (code, [log["channels"]["gpu"]["joules"] for log in json.loads(out)["logs"]]) == (0, [300, 300])
    assert wattrun_energy(f"{gcs}/absent.csv")[0] == 2
