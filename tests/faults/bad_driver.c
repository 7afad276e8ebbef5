#include "faults/bad_driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include "gpu/api.h"

#define SPIRV_HEADER_WORDS 5
#define SPIRV_PREAMBLE_WORDS 256
// An instruction starts with its length and its opcode.
#define INSTRUCTION(words, opcode) ((uint32_t)(words) << 16 | (opcode))
#define SPIRV_BOUND_WORD 3  // above every id
#define UNPACK_HALF_2X16 62 // among the extended instructions
enum opcode {
    NOTHING = 0,
    EXTENDED = 12,
    COPY = 83,
    QUANTISE_TO_F16 = 116,
    ADD = 129,
    MULTIPLY = 133,
    MULTIPLY_MATRICES = 4459
};

struct bad_driver bad_driver;
static struct device_api real;
static _Thread_local bool compiling_victim;

static void corrupt(uint32_t *instruction) {
    if (*instruction == INSTRUCTION(5, MULTIPLY)) {
        *instruction = INSTRUCTION(5, ADD);
    } else if ((*instruction & 0xffff) == MULTIPLY_MATRICES) { // type, result, A, B, C
        const uint32_t words = *instruction >> 16;
        instruction[0] = INSTRUCTION(4, COPY);
        instruction[3] = instruction[5];
        for (uint32_t word = 4; word < words; word++) {
            instruction[word] = INSTRUCTION(1, NOTHING);
        }
    }
}

// Scoria adds float controls among a module's first words, and leaves the rest as it is.
static bool is_made_from(const VkShaderModuleCreateInfo *info, struct gpu_code code) {
    const size_t bytes = (size_t)(code.end - code.begin - SPIRV_PREAMBLE_WORDS) * sizeof *code.begin;
    return bytes < info->codeSize && memcmp((const char *)info->pCode + info->codeSize - bytes,
                                            code.begin + SPIRV_PREAMBLE_WORDS, bytes) == 0;
}

// Puts an OpQuantizeToF16, which flushes by definition, after each unpackHalf2x16. Returns the new length.
static size_t flush_subnormals(uint32_t *code, size_t words) {
    for (size_t at = SPIRV_HEADER_WORDS; at < words; at += code[at] >> 16) {
        uint32_t *unpack = code + at; // type, result, set, number, operand
        if (unpack[0] == INSTRUCTION(6, EXTENDED) && unpack[4] == UNPACK_HALF_2X16) {
            const uint32_t flush[] = {INSTRUCTION(4, QUANTISE_TO_F16), unpack[1], unpack[2],
                                      code[SPIRV_BOUND_WORD]};
            unpack[2] = code[SPIRV_BOUND_WORD]++;
            memmove(unpack + 6 + COUNT_OF(flush), unpack + 6, (words - at - 6) * sizeof *code);
            memcpy(unpack + 6, flush, sizeof flush);
            words += COUNT_OF(flush);
        }
    }
    return words;
}

static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *made) {
    compiling_victim = false;
    for (size_t i = 0; i < COUNT_OF(bad_driver.victims) && bad_driver.victims[i]; i++) {
        compiling_victim |= is_made_from(info, bad_driver.victims[i]->pushed) ||
                            is_made_from(info, bad_driver.victims[i]->indirect);
    }
    uint32_t *code = malloc(2 * info->codeSize);
    if (!code) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    memcpy(code, info->pCode, info->codeSize);
    const bool lies = compiling_victim && bad_driver.fault == COMPILER_LIES;
    for (size_t at = SPIRV_HEADER_WORDS; lies && at < info->codeSize / sizeof *code; at += code[at] >> 16) {
        corrupt(code + at);
    }
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = code;
    if (compiling_victim && bad_driver.fault == COMPILER_FLUSHES) {
        changed.codeSize = flush_subnormals(code, info->codeSize / sizeof *code) * sizeof *code;
    }
    const VkResult result = real.CreateShaderModule(device, &changed, allocator, made);
    free(code);
    return result;
}

static VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *allocator, VkPipeline *made) {
    if (compiling_victim && bad_driver.fault == COMPILER_DAWDLES) {
        sleep(1);
    }
    if (compiling_victim && bad_driver.fault == COMPILER_CRASHES) {
        bad_driver.crash();
    }
    if (compiling_victim && bad_driver.fault == COMPILER_HAS_NO_MEMORY) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    return compiling_victim && bad_driver.fault == COMPILER_REFUSES
               ? VK_ERROR_UNKNOWN
               : real.CreateComputePipelines(device, cache, count, infos, allocator, made);
}

static VkResult create_timers(VkDevice device, const VkQueryPoolCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkQueryPool *made) {
    return bad_driver.has_no_timers ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                    : real.CreateQueryPool(device, info, allocator, made);
}

// Every dispatch takes the same time, so that no ranking depends on the machine.
static VkResult read_timers(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count, size_t bytes,
                            void *data, VkDeviceSize stride, VkQueryResultFlags flags) {
    const VkResult result = real.GetQueryPoolResults(device, pool, first, count, bytes, data, stride, flags);
    for (uint64_t i = 0; i < count; i++) {
        ((uint64_t *)data)[i] = 1000 * i;
    }
    return result;
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    bad_driver.dispatches++;
    real.CmdDispatch(commands, x, y, z);
}

static bool is_lost(void) {
    const int left = bad_driver.losing_call;
    bad_driver.losing_call -= left > 1;
    return left == 1;
}

// The real device finishes first, since a lost one does no more work.
static VkResult wait_for(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    const VkResult result = real.WaitSemaphores(device, info, timeout);
    return is_lost() ? VK_ERROR_DEVICE_LOST : result;
}

// Polls are not counted, since their number depends on timing.
static VkResult poll(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    return bad_driver.losing_call == 1 ? VK_ERROR_DEVICE_LOST
                                       : real.GetSemaphoreCounterValue(device, semaphore, value);
}

static VkResult event_status(VkDevice device, VkEvent event) {
    return is_lost() ? VK_ERROR_DEVICE_LOST : real.GetEventStatus(device, event);
}

static VkResult map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize bytes,
                    VkFlags flags, void **data) {
    const VkResult result = real.MapMemory(device, memory, offset, bytes, flags, data);
    *data = bad_driver.has_no_address_space ? MAP_FAILED : *data;
    return result;
}

static VkDeviceAddress address_of(VkDevice device, const VkBufferDeviceAddressInfo *info) {
    return bad_driver.has_no_address_space ? UINT64_MAX : real.GetBufferDeviceAddress(device, info);
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    if (is_lost()) {
        return VK_ERROR_DEVICE_LOST;
    }
    VkSubmitInfo info = *infos;
    info.commandBufferCount = bad_driver.doomed_submission-- == 1 ? 0 : info.commandBufferCount;
    return real.QueueSubmit(queue, count, &info, fence);
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
void __real_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device);

void __wrap_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device) {
    __real_api_load_device(api, lookup, device);
    real = *api;
    api->CreateShaderModule = create_module;
    api->CreateComputePipelines = create_pipelines;
    api->CreateQueryPool = create_timers;
    api->GetQueryPoolResults = read_timers;
    api->CmdDispatch = dispatch;
    api->QueueSubmit = submit;
    api->WaitSemaphores = wait_for;
    api->GetSemaphoreCounterValue = poll;
    api->GetEventStatus = event_status;
    api->MapMemory = map;
    api->GetBufferDeviceAddress = address_of;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
