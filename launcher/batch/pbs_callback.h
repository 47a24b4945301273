#pragma once

#include "launcher/reach/callback.h"
