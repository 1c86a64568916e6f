#pragma once

#include "coordinator/server.h"
#include "proto/seats.h"

kf_handler kf_on_seats;
