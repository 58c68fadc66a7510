#!/usr/bin/env python
"""Run a streamvit command on dask workers that are SLURM jobs. Put the command after `--`:

python scripts/slurm_jobqueue.py --jobs 20 --interface ib0 -- decode MODEL INPUT -o OUT
"""

import argparse
import signal
import subprocess
import sys

from dask.utils import parse_bytes
from dask_jobqueue import SLURMCluster


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=2, help="workers to keep, each one job")
    parser.add_argument("--cores", type=int, default=1, help="per job")
    parser.add_argument("--memory", default="1GiB", help="per core")
    parser.add_argument("--walltime", default="01:00:00", help="per job")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", required=True, help="the private network that the nodes share")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()

    with SLURMCluster(
        cores=options.cores,
        processes=options.cores,
        memory=f"{options.cores * parse_bytes(options.memory)}B",
        walltime=options.walltime,
        queue=options.partition,
        account=options.account,
        interface=options.interface,
        job_name="streamvit-worker",
        # By default dask's web pages listen on every interface.
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        # A worker's default has it return memory to the system after every block.
        job_script_prologue=["export MALLOC_TRIM_THRESHOLD_=268435456 MALLOC_MMAP_THRESHOLD_=33554432"],
    ) as cluster:
        cluster.adapt(minimum_jobs=options.jobs, maximum_jobs=options.jobs)  # replaces those that end
        command = [sys.executable, "-m", "streamvit", *options.command]
        job = subprocess.Popen([*command, "--scheduler", cluster.scheduler_address])
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, lambda received, _: job.send_signal(received))
        return job.wait()


if __name__ == "__main__":
    sys.exit(main())
