/* The few functions of NVIDIA's driver library that rlwidget calls. Tests fill in `cards`. */
#include <stdio.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9 };
typedef unsigned long long u64;
typedef struct { u64 pid, util, memory; } Process;
typedef struct {
  u64 util, used, total, is_mig, has_no_list, process_count;
  Process processes[8];
} Card;

Card cards[2];
u64 card_count, last_timestamp_asked, clock_us = 1700000000000000ULL;

int nvmlInitWithFlags(unsigned flags) { return card_count ? OK : NO_DRIVER; }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "stand-in"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = card_count; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card) { *card = &cards[index]; return OK; }
int nvmlDeviceGetName(Card *card, char *name, unsigned size) {
  snprintf(name, size, "Stand-in");
  return OK;
}
int nvmlDeviceGetUUID(Card *card, char *uuid, unsigned size) {
  snprintf(uuid, size, "GPU-%c", (char)('a' + (card - cards)));
  return OK;
}
int nvmlDeviceGetUtilizationRates(Card *card, unsigned *rates) {
  rates[0] = card->util;
  return card->is_mig ? NOT_SUPPORTED : OK;
}
int nvmlDeviceGetMemoryInfo(Card *card, u64 *memory) {
  memory[0] = card->total, memory[1] = card->total - card->used, memory[2] = card->used;
  return OK;
}

typedef struct { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; } Running;
int nvmlDeviceGetComputeRunningProcesses_v3(Card *card, unsigned *count, Running *running) {
  if (card->has_no_list) return NOT_SUPPORTED;
  unsigned room = *count;
  *count = card->process_count;
  if (room < *count) return TOO_SMALL;
  for (unsigned i = 0; i < *count; i++)
    running[i] = (Running){card->processes[i].pid, card->processes[i].memory, 0, 0};
  return OK;
}

typedef struct { unsigned pid; u64 timestamp; unsigned sm, memory, encoder, decoder; } Sample;
int nvmlDeviceGetProcessUtilization(Card *card, Sample *samples, unsigned *count, u64 since) {
  if (card->is_mig) return NOT_SUPPORTED;
  if (card->process_count) last_timestamp_asked = since;
  *count = 0;
  for (unsigned i = 0; i < card->process_count; i++) {
    Process *process = &card->processes[i];
    if (!process->util) continue; /* idle processes are left out */
    if (samples) samples[*count] = (Sample){process->pid, ++clock_us, process->util, 0, 0, 0};
    ++*count;
  }
  return !*count ? NOT_FOUND : samples ? OK : TOO_SMALL;
}
