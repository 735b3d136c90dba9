#!/bin/bash
# One segment. It works on the node's own disk, and only its results go to the shared one, where a
# child on any node can find them.
set -euo pipefail
work=$(mktemp -d "$BERTH_SCRATCH/segment-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$WEST_PARENT_DATA_REF/position" parent

# This stands in for the dynamics engine, which would see only this worker's GPU.
awk -v seed="$WEST_RAND16" 'BEGIN { srand(seed) } { print $1 + rand() - 0.5 }' parent >position
sleep 1
echo "$BERTH_NODE GPU ${CUDA_VISIBLE_DEVICES:-none} in $work" >place

cat parent position >"$WEST_PCOORD_RETURN"
mkdir -p "$WEST_CURRENT_SEG_DATA_REF"
cp position place "$WEST_CURRENT_SEG_DATA_REF"
