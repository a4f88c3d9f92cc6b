// The part of the settings table that says how a model is laid out and run.
#include "runtime/settings/table.hpp"

namespace strata::settings::table {

// clang-format off
SettingGroup image_settings() {
  const Names seeing = with(planning(), {"logits"});
  return {.title = "Images", .settings = {
      {.name = "vision", .field = &Settings::vision, .default_value = "true",
       .help = "Load the model's vision tower, if it has one. --no-vision saves its RAM.",
       .commands = seeing},
      {.name = "mmproj", .field = &Settings::mmproj, .type = path, .unit = "FILE",
       .help = "The vision tower's file. Without it, one is looked for beside the model.",
       .commands = seeing},
      {.name = "image-min-tokens", .field = &Settings::image_min_tokens,
       .type = integer, .unit = "tokens", .minimum = 1, .maximum = 16384, .words = {"auto"}, .default_value = "auto",
       .help = "A smaller image is enlarged. A token is 32 x 32 pixels. auto is the file's value, or else 64.",
       .commands = seeing},
      {.name = "image-max-tokens", .field = &Settings::image_max_tokens,
       .type = integer, .unit = "tokens", .minimum = 1, .maximum = 16384, .words = {"auto"}, .default_value = "auto",
       .help = "A larger image is scaled down. auto is the file's value, or else 4,096.",
       .commands = seeing},
  }};
}

SettingGroup rope_settings() {
  return {.title = "Long contexts", .settings = {
      {.name = "rope-scaling", .field = &Settings::rope_scaling,
       .type = choice, .words = {"auto", "none", "linear", "yarn"}, .default_value = "auto",
       .help = "How positions are stretched. auto is the file's way; or else yarn if --max-context is beyond the trained "
               "one, and linear if only --rope-scale is given.",
       .commands = loading()},
      {.name = "rope-scale", .field = &Settings::rope_scale,
       .type = number, .minimum = 1, .maximum = 4096, .words = {"auto"}, .default_value = "auto",
       .help = "By how much. auto is the file's factor, or the one that YaRN needs for --max-context.",
       .commands = loading()},
      {.name = "yarn-orig-ctx", .field = &Settings::yarn_orig_ctx,
       .type = integer, .unit = "tokens", .minimum = 1, .maximum = most_tokens, .words = {"auto"}, .default_value = "auto",
       .help = "The context that YaRN stretches. auto is the trained one.",
       .commands = loading()},
  }};
}

SettingGroup device_settings() {
  return {.title = "Devices", .settings = {
      {.name = "backend", .field = &Settings::backend,
       .type = text, .unit = "NAME", .displaces = {"devices", "layer-split"},
       .default_value = "auto",
       .help = "cuda, hip, cpu or another plugin's name. auto takes the best device that works; a named backend "
               "never becomes another.",
       .commands = probing()},
      {.name = "devices", .field = &Settings::devices,
       .type = text, .unit = "NAMES", .is_list = true, .displaces = {"backend"},
       .help = "Split the layers over these devices, of any makes, in this order: cuda:0,hip:0. A device may be named "
               "twice.",
       .commands = loading()},
      {.name = "layer-split", .field = &Settings::layer_split,
       .type = integer, .unit = "layers", .minimum = 1, .maximum = 1 << 16, .is_list = true,
       .help = "The layers of each of --devices, or their proportions. Without it they follow the devices' memory.",
       .commands = loading()},
      {.name = "helper-device", .field = &Settings::helper_device, .type = text, .unit = "NAME",
       .help = "A second card, such as cuda:1, that takes no layers and only caches and computes experts.",
       .commands = loading()},
      {.name = "plugin-dir", .field = &Settings::plugin_dir, .type = path, .unit = "FOLDER", .repeatable = true,
       .help = "Look for plugins here before those installed with the program.",
       .commands = probing()},
      {.name = "pool-workers", .field = &Settings::pool_workers,
       .type = integer, .unit = "threads", .minimum = 1, .maximum = 256, .words = {"auto"},
       .default_value = "auto",
       .help = "Threads that compute on the CPU. auto follows the physical cores that the process may use.",
       .commands = sizing()},
      {.name = "cpu-isa", .field = &Settings::cpu_isa,
       .type = choice, .words = {"auto", "portable", "avx2", "avxvnni", "avx512"},
       .default_value = "auto",
       .help = "The instruction set of the CPU kernels. auto is the best that the processor has.",
       .commands = sizing()},
      {.name = "pcie-frac", .field = &Settings::pcie_frac,
       .type = number, .maximum = 1, .words = {"auto"}, .default_value = "auto",
       .help = "The share of missed experts that are copied to the GPU; the CPU computes the others. auto follows "
               "the speeds measured on this machine.",
       .commands = loading()},
      {.name = "handoff",
       .field = {&Settings::handoff, {experts::HandOff::automatic, experts::HandOff::mailbox, experts::HandOff::segmented}},
       .type = choice, .words = {"auto", "mailbox", "segmented"}, .default_value = "auto",
       .help = "How the GPU hands missed experts to the host: through shared memory while it runs, or between "
               "launches. auto is the mailbox where that passes its self-test, unless a card with a display would "
               "have to wait for the SSD.",
       .commands = loading()},
      {.name = "route-tail-skip", .field = &Settings::route_tail_skip,
       .type = integer, .unit = "choices", .minimum = 1, .maximum = 256, .words = {"off"},
       .default_value = "off",
       .help = "Lossy: it changes the answers. A decode step leaves out an expert that the device lacks, unless it "
               "is among this many first choices of a token. 7 suits Qwen3.8-Flash-Next, which has 10.",
       .commands = with(generating(), {"bench", "logits", "perplexity"})},
      {.name = "precision", .field = {&Settings::precision, {engine::Precision::fast, engine::Precision::f32}},
       .type = choice, .words = {"fast", "f32"}, .default_value = "fast",
       .help = "fast rounds activations and hyper-connections to 8 bits. f32 rounds nothing, not even the KV cache; it "
               "is slow, and for checking.",
       .commands = loading()},
  }};
}

SettingGroup device_memory_settings() {
  return {.title = "Device memory", .settings = {
      {.name = "max-context", .field = &Settings::max_context,
       .type = integer, .unit = "tokens", .minimum = 2, .maximum = most_tokens,
       .words = {"auto"}, .default_value = "auto",
       .help = "The most tokens that a prompt and its reply can have together. auto is the largest that fits, up "
               "to the model's own; past 32,768, only as far as a short conversation is no slower for it.",
       .commands = sizing()},
      {.name = "device-memory-mib", .field = &Settings::device_memory_mib,
       .type = integer, .unit = "MiB", .minimum = 1, .maximum = most_mib,
       .words = {"auto"}, .is_list = true, .default_value = "auto",
       .help = "Everything that the process may take on the device, the driver's overhead included. auto follows "
               "what is free. One value holds for every device; a list goes by --devices, then --helper-device.",
       .commands = sizing()},
      {.name = "vram-reserve-mib", .field = &Settings::vram_reserve_mib,
       .type = integer, .unit = "MiB", .maximum = most_mib, .words = {"auto"},
       .default_value = "auto",
       .help = "Left free on the card for other programs. auto is 1,536 on a card that drives a display, and otherwise "
               "700. It is not taken out of --device-memory-mib.",
       .commands = sizing()},
      {.name = "expert-cache", .field = &Settings::expert_cache,
       .type = integer, .unit = "experts", .maximum = 1 << 24, .words = {"auto"},
       .default_value = "auto",
       .help = "Room on the device for this many of the largest expert. auto is all the memory that is left.",
       .commands = sizing()},
      {.name = "prefill", .field = &Settings::prefill,
       .type = integer, .unit = "tokens", .minimum = 1, .maximum = 65536,
       .words = {"auto", "auto:N", "auto:max-context"}, .default_value = "auto",
       .help = "Tokens in each prefill chunk. Larger chunks are faster and borrow more of the expert cache. auto "
               "is the largest that fits, up to N or 8,192, or 16,384 where experts stream and RAM allows. It steps down as the "
               "KV cache needs the room. auto:max-context "
               "is the largest that never has to.",
       .commands = sizing()},
      {.name = "kv",
       .field = {&Settings::kv, {engine::KvFormat::fp16, engine::KvFormat::int8, engine::KvFormat::k8v4, engine::KvFormat::q4_0}},
       .type = choice, .words = {"fp16", "int8", "k8v4", "q4_0"}, .default_value = "int8",
       .help = "How attention's keys and values are stored, from the most exact to the smallest.",
       .commands = sizing()},
      {.name = "kv-grow", .field = &Settings::kv_grow, .default_value = "true",
       .help = "The KV cache takes room from the expert cache as the context grows. With --no-kv-grow it has its full size "
               "from the start.",
       .commands = sizing()},
      {.name = "kv-resident", .field = &Settings::kv_resident,
       .type = integer, .unit = "tokens", .maximum = most_tokens, .default_value = "0",
       .help = "Keep this much KV cache of each layer on the device, and the rest in pinned RAM. 0 keeps all on the device.",
       .commands = sizing()},
  }};
}

SettingGroup host_memory_settings() {
  return {.title = "RAM and SSD", .settings = {
      {.name = "host-memory-gib", .field = &Settings::host_memory_gib,
       .type = number, .unit = "GiB", .minimum = 0.01, .maximum = most_gib,
       .help = "Plan for a machine with this much free RAM. With --device-memory-mib, its GPU need not be here either.",
       .commands = {"plan", "models"}},
      {.name = "resident-budget-gib", .field = &Settings::resident_budget_gib,
       .type = number, .unit = "GiB", .maximum = most_gib, .words = {"auto"},
       .displaces = {"mmap-experts"}, .default_value = "auto",
       .help = "A hard cap on the experts' copy in RAM; the others are read from the model's files. auto follows "
               "free RAM and container limits.",
       .commands = sizing()},
      {.name = "resident-headroom-gib", .field = &Settings::resident_headroom_gib,
       .type = number, .unit = "GiB", .maximum = most_gib, .default_value = "4",
       .help = "The RAM that an automatic budget leaves free, up to a quarter of what is free.",
       .commands = sizing()},
      {.name = "resident-experts", .field = &Settings::resident_experts,
       .displaces = {"mmap-experts"}, .default_value = "false",
       .help = "Keep in RAM only as many experts as can be absent from the device at once, not all of them.",
       .commands = sizing()},
      {.name = "mmap-experts", .field = &Settings::mmap_experts,
       .displaces = {"resident-experts", "resident-budget-gib"}, .default_value = "false",
       .help = "Keep no copy in RAM, and use the experts from the mapped files.",
       .commands = sizing()},
      {.name = "ram-adapt", .field = &Settings::ram_adapt,
       .type = integer, .unit = "experts", .maximum = 4096, .words = {"off"}, .default_value = "0",
       .help = "Unless off, the RAM copy follows the conversation, by keeping experts that had to be read anyway. The "
               "number is how many more each decode step may read just to keep them.",
       .commands = loading()},
      {.name = "expert-profile", .field = &Settings::expert_profile, .type = path, .unit = "FILE",
       .help = "A ranking in the STRP format, which decides the experts that the device and RAM start with. It comes "
               "before the learned one.",
       .commands = with(generating(), {"bench", "logits", "perplexity"})},
      {.name = "learn-profile", .field = &Settings::learn_profile, .default_value = "true",
       .help = "Save the experts' ranking at exit, in strata/profiles under $XDG_CACHE_HOME or ~/.cache, and start "
               "from it next time. --no-learn-profile does neither, as a fair benchmark needs.",
       .commands = generating()},
      {.name = "ple-io", .field = {&Settings::ple_io, {RowIo::direct, RowIo::mmap, RowIo::ram}},
       .type = choice, .words = {"direct", "mmap", "ram"}, .default_value = "direct",
       .help = "How the n-gram table is read: row by row behind a cache, through the page cache, or from a whole "
               "copy in RAM.",
       .commands = loading()},
  }};
}

SettingGroup forecast_settings() {
  const Names estimating{"plan", "models"};
  return {.title = "Another machine's speeds", .allowed_in_file = false, .settings = {
      {.name = "device-gbps", .field = &Settings::device_gbps,
       .type = number, .unit = "GB/s", .minimum = 0.001, .maximum = 1e6,
       .help = "How fast decoding reads weights on the device: about two thirds of a gaming card's nominal bandwidth. "
               "With any flag of this group, or --host-memory-gib, nothing is measured, and the other speeds are a "
               "typical desktop's: here 240, or 35 without a GPU.",
       .commands = estimating},
      {.name = "device-tops", .field = &Settings::device_tops,
       .type = number, .unit = "TOPS", .minimum = 0.001, .maximum = 1e6,
       .help = "What a prompt's products reach on the device: about a third of a gaming card's nominal dense 8-bit "
               "rate. Typically 32, or 0.8 without a GPU.",
       .commands = estimating},
      {.name = "link-gbps", .field = &Settings::link_gbps,
       .type = number, .unit = "GB/s", .minimum = 0.001, .maximum = 1e6,
       .help = "From RAM to the card. Typically 24, which is PCIe 4.0 x16.",
       .commands = estimating},
      {.name = "ram-gbps", .field = &Settings::ram_gbps,
       .type = number, .unit = "GB/s", .minimum = 0.001, .maximum = 1e6,
       .help = "What the link and the CPU can read from RAM together. Typically 42, which is two channels of DDR4.",
       .commands = estimating},
      {.name = "cpu-gbps", .field = &Settings::cpu_gbps,
       .type = number, .unit = "GB/s", .minimum = 0.001, .maximum = 1e6,
       .help = "The experts that the CPU computes. Typically 25, which is six cores with AVX2.",
       .commands = estimating},
      {.name = "ssd-gbps", .field = &Settings::ssd_gbps,
       .type = number, .unit = "GB/s", .minimum = 0.001, .maximum = 1e6,
       .help = "Reads of experts from the model's files. Typically 2.",
       .commands = estimating},
  }};
}

SettingGroup draft_settings() {
  return {.title = "Speculative decoding", .settings = {
      {.name = "spec", .field = &Settings::spec, .type = integer, .unit = "rows", .maximum = 16, .default_value = "6",
       .help = "The most rows in a decode step with the draft head's tokens, the last sure token included. 0 turns "
               "all drafts off. Drafts change the speed, not the distribution of replies.",
       .commands = with(planning(), {"models"})},
      {.name = "spec-min-p", .field = &Settings::spec_min_p, .type = number, .maximum = 1, .default_value = "0",
       .help = "The head's drafts end before one to which it gives a lower probability. Decode steps are cut to what pays "
               "in any case.",
       .commands = with(generating(), {"bench"})},
      {.name = "mtp", .field = &Settings::mtp, .type = path, .unit = "PATH", .may_be_name = true,
       .help = "The draft head's file, its folder, or OWNER/REPO:MTP. Without it, one is looked for in and beside "
               "the model, and used if it gains more than its memory would as expert cache. A head that does not fit "
               "is left out.",
       .commands = planning()},
      {.name = "mtp-max-t", .field = &Settings::mtp_max_t,
       .type = integer, .unit = "rows", .maximum = 16, .words = {"auto"}, .default_value = "auto",
       .help = "A lower cap than --spec for the head alone. 0 leaves the head out, and keeps drafts from the context.",
       .commands = with(planning(), {"models"})},
      {.name = "mtp-norm", .field = {&Settings::mtp_norm, {model::DraftNorm::whole, model::DraftNorm::per_stream}},
       .type = choice, .words = {"whole", "per-stream"}, .default_value = "whole",
       .help = "Whether the head normalises the residual as one vector or stream by stream. The right one for a file "
               "has more drafts accepted.",
       .commands = with(generating(), {"bench"})},
      {.name = "suffix-draft", .field = &Settings::suffix_draft,
       .type = integer, .unit = "tokens", .maximum = 64, .default_value = "3",
       .help = "Draft what followed an earlier match of at least this length, in decode steps of up to 16 rows. It works "
               "for any model. 0 is off.",
       .commands = planning()},
  }};
}

SettingGroup prefix_cache_settings() {
  return {.title = "Prefix caching", .settings = {
      {.name = "prompt-cache", .field = &Settings::prompt_cache,
       .type = integer, .unit = "checkpoints", .maximum = 1024, .default_value = "6",
       .help = "Checkpoints for each conversation. A request resumes from the longest one that it starts with.",
       .commands = planning()},
      {.name = "prompt-cache-root", .field = &Settings::prompt_cache_root,
       .type = integer, .unit = "tokens", .maximum = most_tokens, .default_value = "0",
       .help = "The shortest system turn that gets a checkpoint.",
       .commands = generating()},
      {.name = "prompt-cache-every", .field = &Settings::prompt_cache_every,
       .type = integer, .unit = "tokens", .maximum = most_tokens,
       .default_value = "16384",
       .help = "The interval between further checkpoints. 0 is never.",
       .commands = generating()},
      {.name = "tail-role-token", .field = &Settings::tail_role_token,
       .type = integer, .minimum = -1, .maximum = most_tokens, .default_value = "-1",
       .help = "A last turn whose role is this token id gets a checkpoint before it. -1 is none.",
       .commands = generating()},
      {.name = "conversation-cache-mib", .field = &Settings::conversation_cache_mib,
       .type = integer, .unit = "MiB", .maximum = most_mib, .words = {"auto"},
       .default_value = "auto",
       .help = "RAM for checkpoints and swapped-out conversations together. auto is a sixteenth of what is free, up to "
               "8 GiB; or up to an eighth, if one conversation of --max-context needs that.",
       .commands = with(planning(), {"models"})},
      {.name = "conversation-cache-slots", .field = &Settings::conversation_cache_slots,
       .type = integer, .unit = "conversations", .maximum = 1024,
       .words = {"auto"}, .default_value = "auto",
       .help = "Conversations that may be swapped out in RAM while another runs. auto is as many as fit, up to 1,024.",
       .commands = planning()},
      {.name = "conversation-cache-min-tokens", .field = &Settings::conversation_cache_min_tokens,
       .type = integer, .unit = "tokens", .maximum = most_tokens,
       .default_value = "0",
       .help = "The shortest conversation that is swapped out.",
       .commands = generating()},
      {.name = "conversation-cache-min-free-mib", .field = &Settings::conversation_cache_min_free_mib,
       .type = integer, .unit = "MiB", .maximum = most_mib,
       .default_value = "2560",
       .help = "Beyond the room for one conversation of --max-context, that RAM grows only while the machine has more "
               "than this free.",
       .commands = generating()},
      {.name = "conversation-dir", .field = &Settings::conversation_dir, .type = path, .unit = "FOLDER",
       .help = "Keep conversations here across restarts. The files hold their tokens, and only you can read them.",
       .commands = generating()},
      {.name = "conversation-dir-mib", .field = &Settings::conversation_dir_mib,
       .type = integer, .unit = "MiB", .minimum = 1, .maximum = most_mib,
       .default_value = "32768",
       .help = "The most that those files may take. The least recently used go first.",
       .commands = generating()},
  }};
}
// clang-format on

}  // namespace strata::settings::table
