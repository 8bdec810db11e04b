// Tenfold for C++17: the handles of tenfold.h as values, and its statuses as exceptions.
#pragma once

#include "tenfold/arrays.hpp"
#include "tenfold/models.hpp"
