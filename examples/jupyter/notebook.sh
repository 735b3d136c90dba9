#!/bin/bash
# JupyterLab on a Dask cluster, in which Client() needs no arguments.
#
#   berth connect $(berth submit --conda ENVIRONMENT notebook.sh)
#
#BERTH --gpus 4 --time 4h
exec berth launch --for dask,jupyter --idle-timeout 30m
