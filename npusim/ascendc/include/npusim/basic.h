// The basic API.
#pragma once

#include "npusim/allocator.h"
#include "npusim/copies.h"
#include "npusim/cross_core.h"
#include "npusim/elementwise.h"
#include "npusim/gathers.h"
#include "npusim/operators.h"
#include "npusim/pipe.h"
#include "npusim/printing.h"
#include "npusim/reductions.h"
#include "npusim/scalars.h"
#include "npusim/sorting.h"
#include "npusim/system.h"
#include "npusim/transposes.h"
