#pragma once

#include "capi/keeper.h"
#include "kiln/model.h"
#include "kiln/runtime.h"

struct kiln_model {
  explicit kiln_model(kiln::Model loaded);

  const kiln::Model model;
  kiln::capi::Keeper keeper;
  const kiln_model_info info;
};
