// A CUPTI for the fake driver. Its sampling finds each warp once, at the second instruction of the last kernel.
#include <stdio.h>

#include "subscriber.h"
#include <cupti_pcsampling.h>
#include <cupti_version.h>

static const char *const NAMES[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
#include "names.inc"
};

#define LOG(...) \
  ({ \
    char line[200]; \
    snprintf(line, sizeof line, "cupti " __VA_ARGS__), fake_log(line), CUPTI_SUCCESS; \
  })
#define CHECK(condition) \
  if (!(condition)) return LOG("refuses: %s", #condition), CUPTI_ERROR_INVALID_PARAMETER

CUptiResult cuptiGetVersion(uint32_t *version) {
  *version = CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
  bool is_known = domain == CUPTI_CB_DOMAIN_DRIVER_API && id < CUPTI_DRIVER_TRACE_CBID_SIZE && NAMES[id];
  return is_known ? (*name = NAMES[id], CUPTI_SUCCESS) : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
  if (fake_subscriber.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  fake_subscriber.callback = callback, fake_subscriber.data = data, *handle = (CUpti_SubscriberHandle)&fake_subscriber;
  return LOG("subscribe");
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  fake_subscriber = {};
  return LOG("unsubscribe");
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  CHECK(handle == (CUpti_SubscriberHandle)&fake_subscriber && id < CUPTI_DRIVER_TRACE_CBID_SIZE);
  __atomic_store_n(&fake_subscriber.enabled[domain][id], on, __ATOMIC_RELEASE);
  const char *verb = on ? "enable" : "disable";
  return domain == CUPTI_CB_DOMAIN_DRIVER_API ? LOG("%s %s", verb, NAMES[id])
                                              : LOG("%s %d of domain %d", verb, id, domain);
}

#include "activities.h"

static const char *const REASONS[] = {"smsp__pcsamp_sample_count", "smsp__pcsamp_warps_issue_stalled_wait",
                                      "smsp__pcsamp_warps_issue_stalled_wait_not_issued"};
enum { FIRST_REASON = 10 };

#define TAKES(Params) CHECK(p->size == Params##Size && p->ctx && !p->pPriv)

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *p) {
  TAKES(CUpti_PCSamplingEnableParams);
  return LOG("sampling enable");
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *p) {
  TAKES(CUpti_PCSamplingDisableParams);
  return LOG("sampling disable");
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams *p) {
  TAKES(CUpti_PCSamplingStartParams);
  fake_subscriber.warps = 0;
  return LOG("sampling start");
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams *p) {
  TAKES(CUpti_PCSamplingStopParams);
  return LOG("sampling stop");
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *p) {
  TAKES(CUpti_PCSamplingGetNumStallReasonsParams);
  *p->numStallReasons = 3;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *p) {
  TAKES(CUpti_PCSamplingGetStallReasonsParams);
  for (size_t i = 0; i < p->numStallReasons; i++)
    p->stallReasonIndex[i] = FIRST_REASON + i, strncpy(p->stallReasons[i], REASONS[i], CUPTI_STALL_REASON_STRING_SIZE);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *p) {
  TAKES(CUpti_PCSamplingConfigurationInfoParams);
  for (size_t i = 0; i < p->numAttributes; i++) {
    auto type = p->pPCSamplingConfigurationInfo[i].attributeType;
    auto &data = p->pPCSamplingConfigurationInfo[i].attributeData;
    if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON)
      LOG("sampling %zu reasons from %u", data.stallReasonData.stallReasonCount,
          *data.stallReasonData.pStallReasonIndex);
    else if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
      LOG("sampling buffer of %zu",
          ((CUpti_PCSamplingData *)data.samplingDataBufferData.samplingDataBuffer)->collectNumPcs);
    else
      LOG("sampling attribute %d is %lu", type, data.invalidData.data[0]);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *p) {
  TAKES(CUpti_PCSamplingGetDataParams);
  auto &data = *(CUpti_PCSamplingData *)p->pcSamplingData;
  auto &place = *data.pPcData;
  CHECK(data.size == sizeof data && place.size == sizeof place);
  data.totalNumPcs = fake_subscriber.warps > 0, data.totalSamples = fake_subscriber.warps;
  place.cubinCrc = fake_subscriber.cubin_size, place.functionName = fake_subscriber.kernel, place.pcOffset = 16;
  place.stallReasonCount = 2;
  place.stallReason[0] = {FIRST_REASON + 1, fake_subscriber.warps}, place.stallReason[1] = {FIRST_REASON + 2, 1};
  fake_subscriber.warps = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *p) {
  CHECK(p->size == CUpti_GetCubinCrcParamsSize && !memcmp(p->cubin, "\177ELF", 4));
  p->cubinCrc = p->cubinSize;
  return CUPTI_SUCCESS;
}
