#!/bin/bash
#BERTH --name berth
#BERTH --nodes 1
#BERTH --time 5m

cd /home/user/project || exit
export BERTH_SCHEDULER=local
exec >>berth-"$BERTH_JOB_ID".log 2>&1 || exit

# berth job passes signals on, and records how the job ends.
exec /home/user/bin/berth job -- berth run --dir saved -- echo saved '{}' ::: a b
