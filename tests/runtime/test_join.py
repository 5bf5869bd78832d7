"""Tests which GPUs a process keeps. JAX's own detection runs, with its network calls replaced."""

import os
from unittest import mock

import jax
import pytest
from jax._src import clusters, distributed

from semicot_jax.runtime import hosts


def slurm(tasks_per_node, local_id=0):
    return {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_STEP_TASKS_PER_NODE": tasks_per_node,
        "SLURM_NTASKS": "16",
        "SLURM_PROCID": "11",
        "SLURM_LOCALID": str(local_id),
    }


def open_mpi(local_size, local_rank=0):
    return {
        "OMPI_MCA_orte_hnp_uri": "4096.0;tcp://127.0.0.1:1",
        "OMPI_COMM_WORLD_SIZE": "16",
        "OMPI_COMM_WORLD_RANK": "11",
        "OMPI_COMM_WORLD_LOCAL_SIZE": str(local_size),
        "OMPI_COMM_WORLD_LOCAL_RANK": str(local_rank),
    }


EXPLICIT = {
    "SEMICOT_COORDINATOR": "127.0.0.1:1",
    "SEMICOT_NUM_PROCESSES": "16",
    "SEMICOT_PROCESS_ID": "11",
}


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        pytest.param(slurm("1(x16)"), "all", id="slurm, a task per node"),
        pytest.param(slurm("1"), "all", id="slurm, one node"),
        pytest.param(slurm("8(x2)"), "0", id="slurm, the first task of eight"),
        pytest.param(slurm("8(x2)", 3), "3", id="slurm, the fourth task of eight"),
        pytest.param(slurm("16", 11), "11", id="slurm, sixteen tasks"),
        pytest.param(slurm("1,15"), "0", id="slurm, uneven nodes"),
        pytest.param(slurm("1(x16)") | {"JAX_LOCAL_DEVICE_IDS": "2,3"}, "2,3", id="user's choice"),
        pytest.param(open_mpi(1), "all", id="open mpi, a process per node"),
        pytest.param(open_mpi(8, 3), "3", id="open mpi, a process per gpu"),
        pytest.param(slurm("1(x2)") | open_mpi(8, 3), "3", id="open mpi inside slurm"),
        pytest.param(slurm("1(x16)") | EXPLICIT, "all", id="explicit coordinator"),
    ],
)
def test_a_process_keeps_all_gpus_only_when_it_has_the_node(monkeypatch, environment, gpus):
    state, settings = distributed.State(), {"jax_cuda_visible_devices": "all"}
    monkeypatch.setattr(os, "environ", {"SEMICOT_DISTRIBUTED": "1", **environment})
    # The other detectors would ask a cloud's metadata server.
    detectors = [clusters.OmpiCluster, clusters.SlurmCluster]
    monkeypatch.setattr(clusters.ClusterEnv, "_cluster_types", detectors)
    monkeypatch.setattr(distributed, "_jax", mock.MagicMock())
    monkeypatch.setattr(distributed.config, "update", settings.__setitem__)
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setattr(jax.distributed, "initialize", state.initialize)
    monkeypatch.setattr(hosts, "barrier", lambda name: None)

    hosts.join()

    assert settings["jax_cuda_visible_devices"] == gpus
    assert (state.process_id, state.num_processes) == (11, 16)
