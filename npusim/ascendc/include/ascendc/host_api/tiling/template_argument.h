#pragma once

#include "utils/tiling/template_argument.h"
