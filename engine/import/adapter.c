#include "engine/import/adapter.h"

#include "engine/base/file.h"

bool adapter_refuse_gguf(const struct gguf *g, struct error *err)
{
    struct gguf_string type = {0};
    gguf_string(g, "general.type", &type);
    if (!gguf_string_is(type, "adapter") && !gguf_string(g, "adapter.type", &type))
        return true;
    return fail(err,
                "%s is an adapter (LoRA), not a model; merge it into its base model with "
                "llama-export-lora, and open the result",
                gguf_path(g));
}

/* A merged model often keeps its adapter_config.json, so the adapter's weights decide. */
bool adapter_refuse_folder(const char *folder, struct error *err)
{
    if (!file_exists_in(folder, "adapter_model.safetensors") &&
        !file_exists_in(folder, "adapter_model.bin"))
        return true;
    return fail(err,
                "%s holds an adapter (LoRA), which Hearth does not apply; merge it into its base "
                "model with PEFT's merge_and_unload, and open the result%s",
                folder,
                file_exists_in(folder, "config.json")
                    ? ", or move adapter_model.* away if it is merged already"
                    : "");
}
