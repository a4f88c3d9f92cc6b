#include <set>

#include "runtime/cli/arguments/command_line.hpp"
#include "runtime/cli/arguments/help.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/host/engine_options.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::cli {
namespace {

using Words = std::vector<std::string>;

Invocation parse(std::string_view name, Words words) {
  words.insert(words.begin(), {"--config", "/dev/null"});  // not the user's own; a later --config wins
  return parse_command_line(*find_command(name), words).value();
}

Settings with_flags(Words flags) {
  flags.emplace_back("model.gguf");
  return parse("run", flags).settings;
}

Settings with_file(std::string_view contents, Words flags = {}) {
  test::ScratchFolder folder;
  flags.insert(flags.end(), {"--config", folder.write("strata.toml", contents).string()});
  return with_flags(flags);
}

engine::Options engine_options(const Invocation& invocation) {
  return host::engine_options(invocation.argument, invocation.settings);
}

std::string as_utf16(std::string_view ascii) {
  std::string wide = "\xFF\xFE";
  for (const char letter : ascii) wide += {letter, '\0'};
  return wide;
}

}  // namespace

TEST_CASE("docs/settings.md is the output of `strata help settings`") {
  CHECK(read_input("docs/settings.md") == settings_page());
}

TEST_CASE("every setting has one name, is explained, and is in the help of just its commands") {
  std::set<std::string_view> names;
  for (const settings::SettingGroup& group : settings::setting_groups()) {
    for (const settings::Setting& setting : group.settings) {
      CAPTURE(setting.name);
      CHECK(names.insert(setting.name).second);
      CHECK(setting.help.ends_with('.'));
      size_t listed = 0;
      for (const Command& command : commands()) {
        if (command.name == "config" && group.allowed_in_file) continue;  // it takes all of those
        if (command.name == "launch" && settings::used_by(setting, "serve")) continue;
        const std::string help = command_help(command);
        const std::string flag = "--" + std::string(setting.name);
        const std::string entry = setting.short_flag != 0 ? ", " + flag : "\n  " + flag;
        if (help.find(entry + " ") != std::string::npos || help.find(entry + "\n") != std::string::npos) ++listed;
      }
      CHECK(listed == setting.commands.size());
    }
  }
}

TEST_CASE("flags reach the engine's options") {
  const engine::Options options = engine_options(parse("serve", {"m.gguf",
                                                                 "--backend",
                                                                 "CUDA",
                                                                 "--device-memory-mib=12288",
                                                                 "--max-context",
                                                                 "40960",
                                                                 "--kv",
                                                                 "FP16",
                                                                 "--precision",
                                                                 "f32",
                                                                 "--resident-budget-gib",
                                                                 "1.5",
                                                                 "--pool-workers",
                                                                 "7",
                                                                 "--pcie-frac",
                                                                 "0.25",
                                                                 "--cpu-isa",
                                                                 "avx2",
                                                                 "--plugin-dir",
                                                                 "a",
                                                                 "--plugin-dir",
                                                                 "b"}));
  CHECK(options.model == "m.gguf");
  CHECK(options.backend == "cuda");
  CHECK(options.memory.device_cap_bytes == 12 * memory::gib);
  CHECK(options.max_context == 40960);
  CHECK(options.kv == engine::KvFormat::fp16);
  CHECK(options.precision == engine::Precision::f32);
  CHECK(options.pool_workers == 7);
  CHECK(options.experts.pcie_fraction == 0.25);
  CHECK(options.memory.ram_budget_bytes == 1536 * memory::mib);
  CHECK(options.cpu_isa == "avx2");
  CHECK(options.plugin_dirs == std::vector<std::filesystem::path>{"a", "b"});
}

TEST_CASE("each form of --prefill is a rule and a size") {
  const auto chunk = [](const std::string& value) {
    const memory::Settings memory = engine_options(parse("serve", {"m", "--prefill", value})).memory;
    return std::pair(memory.chunk_rule, memory.chunk_rows);
  };
  CHECK(chunk("2048") == std::pair(memory::ChunkRule::fixed, 2048U));
  CHECK(chunk("auto") == std::pair(memory::ChunkRule::stepped, 8192U));
  CHECK(chunk("Auto:512") == std::pair(memory::ChunkRule::stepped, 512U));
  CHECK(chunk("auto:max-context") == std::pair(memory::ChunkRule::never_shrink, 8192U));
  CHECK_THROWS_WITH(chunk(GENERATE("auto:", "auto:N", "auto:0")), ContainsSubstring("auto:N or auto:max-context"));
}

TEST_CASE("the table's defaults are those of the code that they set") {
  const engine::Options table = engine_options(parse("serve", {"m"}));
  const engine::Options code;
  CHECK(table.memory.device_reserve_bytes == code.memory.device_reserve_bytes);
  CHECK(table.memory.ram_headroom_bytes == code.memory.ram_headroom_bytes);
  CHECK(table.memory.kv_grow == code.memory.kv_grow);
  CHECK(table.experts.ram_adapt == code.experts.ram_adapt);
  CHECK(table.drafts.rows == code.drafts.rows);
  CHECK(table.drafts.suffix_match == code.drafts.suffix_match);
  CHECK(table.prefix_cache.checkpoints == code.prefix_cache.checkpoints);
  CHECK(table.prefix_cache.tail_role_token == code.prefix_cache.tail_role_token);
  CHECK(table.prefix_cache.folder_cap_bytes == code.prefix_cache.folder_cap_bytes);
  CHECK(table.kv == code.kv);
  CHECK(table.ple_io == code.ple_io);
}

TEST_CASE("sampling keeps the model's values unless a setting names another") {
  const engine::Sampling model{.temperature = 0.5F, .top_k = 20, .top_p = 0.75F};
  const engine::Request request = host::request_defaults(with_flags({"--top-k", "0", "--seed", "7", "-n", "9"}), model);
  CHECK(request.sampling.temperature == 0.5F);
  CHECK(request.sampling.top_p == 0.75F);
  CHECK(request.sampling.top_k == 0);
  CHECK(request.sampling.seed == 7);
  CHECK(request.max_tokens == 9);
}

TEST_CASE("a prompt is taken as it is, whatever it looks like") {
  const std::string prompt = GENERATE("--help", "-5", "[a,b]", " two  words ", "", "a=b", "--");
  CHECK(with_flags({"-p", prompt}).prompt == prompt);
}

TEST_CASE("a wrong flag names the remedy") {
  const auto refused = [](const Words& flags, const std::string& message) {
    CHECK_THROWS_WITH(parse("run", flags), ContainsSubstring(message));
  };
  refused({"m", "--max-contxt", "5"}, "did you mean --max-context?");
  refused({"m", "--temperatur=0"}, "did you mean --temperature?");
  refused({"m", "--temp=0"}, "pass --temperature X");
  refused({"m", "--port", "1"}, "it belongs to serve");
  refused({"m", "--zzzzzz"}, "`strata run --help` lists them");
  refused({"m", "--kv", "int3"}, "--kv must be fp16");
  refused({"m", "--pcie-frac", "1.5"}, "a number from 0 to 1, or auto, not '1.5'");
  refused({"m", "--pcie-frac", "nan"}, "a number from 0 to 1");
  refused({"m", "--pcie-frac", "0,5"}, "a number from 0 to 1");
  refused({"m", "--max-context", "32k"}, "a whole number from 2 to 16777216 (tokens)");
  refused({"m", "--max-context", "99999999999999999999"}, "a whole number from 2");
  refused({"m", "--max-context"}, "--max-context needs a value");
  refused({"m", "-p", "two", "words"}, "'words' is one argument too many");
  refused({"-p", "hello"}, "MODEL is missing");
}

TEST_CASE("flags win over the file, which wins over the defaults") {
  const Settings settings = with_file("max-context = 100\ntop-k = 5\nstats = true\nstop = ['a', 'b']\nport = 1\n",
                                      {"--top-k", "6", "--top-k", "7", "--no-stats"});
  CHECK(settings.max_context == 100);
  CHECK(settings.top_k == 7);
  CHECK_FALSE(settings.stats);
  CHECK(settings.stop == Words{"a", "b"});
  CHECK(settings.kv == engine::KvFormat::int8);
  CHECK(with_file("stop = ['a', 'b']", {"--stop", "c"}).stop == Words{"c"});
}

TEST_CASE("a flag drops the file's settings that cannot go with it") {
  CHECK(with_file("devices = ['cpu', 'cpu']", {"--backend", "cpu"}).devices.empty());
  CHECK(with_file("backend = 'cpu'", {"--devices", "cpu:0"}).backend == "auto");
  CHECK_FALSE(with_file("mmap-experts = true", {"--resident-budget-gib", "1"}).mmap_experts);
  CHECK(with_file("resident-budget-gib = 1", {"--no-mmap-experts"}).resident_budget_gib == 1);
}

TEST_CASE("ordinary variations of a settings file read the same") {
  const Settings settings = with_file(GENERATE(
      as<std::string>{}, "version = 1\nkv = \"fp16\"\nmax-context = 4096\nstats = true\n",
      "\xEF\xBB\xBFkv = \"fp16\"\r\nmax-context = 4096\r\nstats = true\r\n",
      "KV = 'FP16'\nMax_Context = 4_096\nstats = 'ON'",
      "# mine\n\n  kv=' fp16 '\t\nmax-context = \"4096\" # tokens\nstats = 1",
      "kv='fp16'\nmax-context=4096.0\nstats='yes'", as_utf16("kv = 'fp16'\r\nmax-context = 4096\r\nstats = true\r\n")));
  CHECK(settings.kv == engine::KvFormat::fp16);
  CHECK(settings.max_context == 4096);
  CHECK(settings.stats);
}

TEST_CASE("a path in the settings file starts at the file's folder") {
  test::ScratchFolder folder;
  const std::filesystem::path elsewhere = folder.path().root_path() / "plugins";
  const auto file = folder.write("strata.toml", "plugin-dir = ['mine', '" + elsewhere.string() + "']");
  CHECK(with_flags({"--config", file.string()}).plugin_dir ==
        std::vector<std::filesystem::path>{folder / "mine", elsewhere});
}

TEST_CASE("a wrong settings file names its line and the remedy") {
  const auto refused = [](std::string_view contents, const std::string& message) {
    CHECK_THROWS_WITH(with_file(contents), ContainsSubstring("strata.toml:" + message));
  };
  refused("\nmax_contxt = 1", "2: there is no setting max_contxt; did you mean max-context?");
  refused("\r\n\r\nport = 70000", "3: port must be a whole number from 0 to 65535, not '70000'");
  refused("max-context = 1.5", "1: max-context must be a whole number");
  refused("kv = ['int8']", "1: kv must be fp16");
  refused("kv = int8", "1: this is not TOML");
  refused("a-key-of-the-future = 1\nversion = 2", "2: the file has version 2, but this Strata reads up to version 1");
  refused("version = 'one'", "1: version must be a whole number");
  refused("top-k = 1\ntop_k = 2", "2: top-k is set twice");
  refused("prompt = 'hi'", "1: prompt belongs to a single run");
  refused("[server]\nport = 1", "1: there is no section [server]");
  refused("[model.other]\n\nkv = 'int3'", "3: kv must be fp16");
  refused("[model.Qwen3.8]\nkv = 'int8'", "1: a model's name has dots");
  refused("[model.a]\nmodels-dir = 'b'", "2: models-dir is needed to find a model");
  refused("model = 'a.gguf'", "1: a model's settings go under");
  CHECK_THROWS_WITH(with_flags({"--config", "absent.toml"}), ContainsSubstring("cannot read absent.toml"));
}

TEST_CASE("text cannot send commands to a terminal") {
  CHECK(printable("a\x1b[2J\tb\r\n\xC2\x9B\xC2\xA0\xC3\xA9\a") == "a[2J\tb\n\xC2\xA0\xC3\xA9");
}

}  // namespace strata::cli
