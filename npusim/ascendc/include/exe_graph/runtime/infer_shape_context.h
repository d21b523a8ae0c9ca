#pragma once

#include "npusim/gert_contexts.h"
