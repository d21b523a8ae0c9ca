// The runtime that a host program calls.
#pragma once

#include "acl/acl_base.h"
#include "acl/acl_mdl.h"
#include "acl/acl_rt.h"

inline aclError aclInit(const char*) { return npusim::Host("host.platform.initialise"); }
inline aclError aclFinalize() { return npusim::Host("host.platform.finalise"); }
inline const char* aclGetRecentErrMsg() { return npusim::HostValue<const char*>("host.platform.recent_error"); }
