"""walsift beside pg_waldump, logical decoding, COPY and the codecs' own tools."""

import os
import subprocess

from measuring import Command, Cost, medians, print_table
from workloads import WORKLOADS, Recorded, recorded

from harness import locations

PEERS = {
    "dump": "pg_waldump",
    "dump --stats": "pg_waldump --stats",
    "verify": "pg_waldump --quiet",
    "rows --format json": "pgoutput",
    "export --format native": "pgoutput",
    "export --format parquet": "pgoutput",
}
ORDERED = ("export --format native", "rows --format json")
DECODE = """SELECT count(*) FROM pg_logical_slot_peek_binary_changes(
              'peer', NULL, NULL, 'proto_version', '1', 'publication_names', 'peer', 'binary', 'true')"""
CODECS = {"gzip": ".gz", "zstd": ".zst", "lz4": ".lz4"}


def psql(wal: Recorded, sql: str) -> Command:
    return [wal.cluster.bindir / "psql", "--no-psqlrc", wal.cluster.dsn, "--command", sql]


def commands(wal: Recorded) -> dict[str, Command]:
    names = sorted(file.name for file in wal.segments.iterdir())
    span = ["--path", wal.segments, names[0], names[-1]]
    found: dict[str, Command] = {"pgoutput": psql(wal, DECODE)}
    for option in ("", " --stats", " --quiet"):
        found["pg_waldump" + option] = [wal.cluster.bindir / "pg_waldump", *option.split(), *span]
    for name in PEERS:
        found[name] = (
            [locations.WALSIFT, *name.split(), *span] if "dump" in name else wal.walsift(*name.split())
        )
    found["one table"] = wal.walsift("rows", "--table", "small")
    found["little memory"] = wal.walsift("rows", "--format", "json", "--memory", "64MB")
    found["one thread"] = wal.walsift("export", "--format", "native", "--threads", 1)
    # With this many threads the main one runs no job, so its processor time is
    # that of the ordered stage, from start-up to exit, with the cost of waking the workers.
    for name in ORDERED:
        found[name + ", many threads"] = wal.walsift(*name.split(), "--threads", 16)
    # It reads all the WAL too, but has just one row to put in order.
    found["floor"] = wal.walsift("export", "--format", "native", "--table", "small", "--threads", 16)
    return found


def compare_codecs(wal: Recorded) -> None:
    def for_each_file(command: str) -> Command:
        return ["sh", "-c", f'cd "$0" && ls | xargs -P {os.cpu_count()} -n 1 {command}']

    rows = []
    for codec, suffix in CODECS.items():
        folder = wal.cluster.home / codec
        folder.mkdir()
        for segment in wal.segments.iterdir():
            with (folder / (segment.name + suffix)).open("wb") as packed:
                subprocess.run([codec, "-1", "-c", segment], stdout=packed, check=True)
        costs = medians(
            {
                "tool": [*for_each_file(f"{codec} -dc"), folder],
                "verify": [locations.WALSIFT, "verify", folder],
            }
        )
        tool, verify = costs["tool"].seconds, costs["verify"].seconds
        rows.append([codec, f"{tool:.2f} s", f"{verify:.2f} s", f"{verify / tool:.2f}"])
    print_table(["oltp, compressed", "`TOOL -dc` on all cores", "`verify`", "ratio"], rows)


def compare_initial_load(wal: Recorded) -> None:
    cluster = wal.cluster
    cluster.run("VACUUM events")
    backup = cluster.base_backup("-X", "stream")
    load = [
        locations.WALSIFT,
        "export",
        backup,
        "--base-backup",
        backup,
        "--initial-load",
        "--out",
        cluster.home / "out",
    ]
    costs = medians(
        {
            "COPY events TO STDOUT (FORMAT binary)": psql(wal, "COPY events TO STDOUT (FORMAT binary)"),
            "export --initial-load --format native": [*load, "--format", "native"],
            "export --initial-load --format parquet": [*load, "--format", "parquet"],
        }
    )
    print_table(
        ["3 million rows", "time"], ([f"`{name}`", f"{cost.seconds:.2f} s"] for name, cost in costs.items())
    )


def report(results: dict[str, dict[str, Cost]]) -> None:
    def seconds(name: str) -> list[str]:
        return [f"{costs[name].seconds:.3f} s" for costs in results.values()]

    def ratios(slower: str, faster: str) -> list[str]:
        return [f"{costs[slower].seconds / costs[faster].seconds:.1f}x" for costs in results.values()]

    rows = [[f"`{name}`", "", *seconds(name)] for name in dict.fromkeys(PEERS.values())]
    for name, peer in PEERS.items():
        cells = (
            f"{time}, **{ratio}**" for time, ratio in zip(seconds(name), ratios(peer, name), strict=True)
        )
        rows.append([f"`walsift {name}`", f"`{peer}`", *cells])
    print_table(["command", "against", *results], rows)

    def ordered_shares(name: str) -> list[str]:
        runs = (costs[name + ", many threads"] for costs in results.values())
        return [f"{run.main_thread_seconds / run.cpu_seconds:.0%} of {run.cpu_seconds:.2f} s" for run in runs]

    floors = (
        costs["floor"].main_thread_seconds / costs[ORDERED[0] + ", many threads"].cpu_seconds
        for costs in results.values()
    )
    peaks = (max(costs[name].peak_megabytes for name in PEERS) for costs in results.values())
    print_table(
        ["", *results],
        [
            ["time of `rows` for one small table, over that of `verify`", *ratios("one table", "verify")],
            ["time of `rows` with 64 MB, over that with 512", *ratios("little memory", "rows --format json")],
            [
                "speed of a Native export on all cores, over that on one",
                *ratios("one thread", "export --format native"),
            ],
            *(
                [f"ordered share of the processor time of `{name}`", *ordered_shares(name)]
                for name in ORDERED
            ),
            ["the export's share if it had only one row to order", *(f"{floor:.0%}" for floor in floors)],
            ["highest peak memory of the walsift commands", *(f"{peak:.0f} MB" for peak in peaks)],
        ],
    )


def main() -> None:
    results = {}
    for name, workload in WORKLOADS.items():
        with recorded(workload, wal_level="logical") as wal:  # so that logical decoding reads the same WAL
            results[f"{name}, {wal.megabytes():.0f} MB"] = medians(commands(wal))
            if name == "oltp":
                compare_codecs(wal)
            if name == "bulk":
                compare_initial_load(wal)
    report(results)
    start_up = medians({"version": [locations.WALSIFT, "--version"]}, runs=51)["version"]
    print(f"\nStart-up (`walsift --version`): {start_up.seconds * 1000:.1f} ms")


if __name__ == "__main__":
    main()
