#!/bin/bash
cp "$WEST_STRUCT_DATA_REF/position" "$WEST_PCOORD_RETURN"
