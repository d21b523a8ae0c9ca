// The basic API.
#pragma once

#include "npusim/copies.h"
#include "npusim/elementwise.h"
#include "npusim/pipe.h"
#include "npusim/system.h"
