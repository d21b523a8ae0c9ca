#include "npusim/standard.h"
