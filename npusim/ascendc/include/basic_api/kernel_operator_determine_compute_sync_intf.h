#include "npusim/basic.h"
