/* Test-only ALSA mixer with the controls of a Jetson's I2S route. It appends each write to a file.
 * They are those of JetPack 6, or with -DJETPACK7 those of NVIDIA's tegra_mixer_control.c.
 */
#include <alsa/asoundlib.h>
#include <alsa/control_external.h>

static const struct {
    const char *name, *items[4];
    long max;
} controls[] = {
    {"ADMAIF1 Mux", {"None", "I2S1", "I2S2", "DMIC3"}},
    {"I2S2 FSYNC Width", {0}, 255},
    {"I2S2 Sample Rate", {0}, 192000},
#ifdef JETPACK7
    {"I2S2 Sample Channels", {0}, 16},
    {"I2S2 Sample Bits", {0}, 32},
#else
    {"I2S2 codec master mode", {"None", "cbm-cfm", "cbs-cfs", "cbm-cfs"}},
    {"I2S2 codec frame mode", {"None", "i2s", "dsp-a", "dsp-b"}},
    {"I2S2 Capture Audio Bit Format", {"None", "16", "24", "32"}},
    {"I2S2 Client Bit Format", {"None", "16", "24", "32"}},
    {"I2S2 Capture Audio Channels", {0}, 16},
    {"I2S2 Client Channels", {0}, 16},
#endif
};
enum { COUNT = sizeof controls / sizeof *controls };
static long values[COUNT];
static FILE *journal;

static int count(snd_ctl_ext_t *ext) {
    return COUNT;
}

static int list(snd_ctl_ext_t *ext, unsigned key, snd_ctl_elem_id_t *id) {
    snd_ctl_elem_id_set_interface(id, SND_CTL_ELEM_IFACE_MIXER);
    snd_ctl_elem_id_set_name(id, controls[key].name);
    return 0;
}

static snd_ctl_ext_key_t find(snd_ctl_ext_t *ext, const snd_ctl_elem_id_t *id) {
    for (int key = 0; key < COUNT; key++)
        if (!strcmp(controls[key].name, snd_ctl_elem_id_get_name(id)))
            return key;
    return SND_CTL_EXT_KEY_NOT_FOUND;
}

static int attribute(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, int *type, unsigned *access, unsigned *n) {
    *type = controls[key].max ? SND_CTL_ELEM_TYPE_INTEGER : SND_CTL_ELEM_TYPE_ENUMERATED;
    *access = SND_CTL_EXT_ACCESS_READWRITE;
    *n = 1;
    return 0;
}

static int range(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, long *min, long *max, long *step) {
    *min = *step = 0;
    *max = controls[key].max;
    return 0;
}

static int items(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, unsigned *n) {
    *n = 4;
    return 0;
}

static int item(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, unsigned index, char *name, size_t size) {
    snprintf(name, size, "%s", controls[key].items[index % 4]);
    return 0;
}

static int get_number(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, long *value) {
    *value = values[key];
    return 0;
}

static int get_item(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, unsigned *index) {
    *index = values[key];
    return 0;
}

static int set_number(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, long *value) {
    fprintf(journal, "%s=%ld\n", controls[key].name, values[key] = *value);
    return 1;
}

static int set_item(snd_ctl_ext_t *ext, snd_ctl_ext_key_t key, unsigned *index) {
    fprintf(journal, "%s=%s\n", controls[key].name, controls[key].items[values[key] = *index % 4]);
    return 1;
}

static const snd_ctl_ext_callback_t callbacks = {.elem_count = count,
                                                 .elem_list = list,
                                                 .find_elem = find,
                                                 .get_attribute = attribute,
                                                 .get_integer_info = range,
                                                 .get_enumerated_info = items,
                                                 .get_enumerated_name = item,
                                                 .read_integer = get_number,
                                                 .read_enumerated = get_item,
                                                 .write_integer = set_number,
                                                 .write_enumerated = set_item};

SND_CTL_PLUGIN_DEFINE_FUNC(fakemixer) {
    snd_config_t *node;
    const char *path;
    if (snd_config_search(conf, "journal", &node) || snd_config_get_string(node, &path))
        return -EINVAL;
    journal = journal ? journal : fopen(path, "a");
    snd_ctl_ext_t *ext = calloc(1, sizeof *ext);
    *ext = (snd_ctl_ext_t){.version = SND_CTL_EXT_VERSION, .poll_fd = -1, .callback = &callbacks};
    int err = snd_ctl_ext_create(ext, name, mode);
    *handlep = ext->handle;
    return err;
}

SND_CTL_PLUGIN_SYMBOL(fakemixer);
