#!/usr/bin/env bash
# default-model.sh HOST_SOURCE: puts the default model into the cache as an f16 GGUF, once, and prints its path.
source "$(dirname "$0")/common.sh"

name=SmolLM2-135M-Instruct
url=https://huggingface.co/HuggingFaceTB/$name/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac
declare -A sha256=(
    [config.json]=8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a
    [generation_config.json]=87b916edaaab66b3899b9d0dd0752727dff6666686da0504d89ae0a6e055a013
    [model.safetensors]=5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
    [special_tokens_map.json]=2b7379f3ae813529281a5c602bc5a11c1d4e0a99107aaa597fe936c1e813ca52
    [tokenizer.json]=9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
    [tokenizer_config.json]=4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df
)
download=$cache/models/$name
model=$cache/models/$name-f16.gguf
converter=$1/convert_hf_to_gguf.py

fetch() {
    need curl "apt install curl"
    local file
    for file in "${!sha256[@]}"; do
        if ! has_sha256 "$download/$file" "${sha256[$file]}"; then
            say "downloading $name/$file"
            curl --fail --location --retry 3 --progress-bar --create-dirs -o "$download/$file" "$url/$file" ||
                die "could not download $url/$file; MODEL=file.gguf runs a model of your own"
            has_sha256 "$download/$file" "${sha256[$file]}" ||
                die "$url/$file does not have the SHA-256 sum ${sha256[$file]}"
        fi
    done
}

convert() {
    local python log=$download/convert.log
    python=$("$root/scripts/environment.sh" convert)/bin/python
    say "converting $name to $model"
    # -B: Python must leave no bytecode in llama.cpp's source.
    "$python" -B "$converter" "$download" --outtype f16 --outfile "$download/model.gguf" >"$log" 2>&1 ||
        die "the conversion failed; see $log"
    mv "$download/model.gguf" "$model"
    rm -rf "$download"
}

lock "$download"
if [[ ! -f $model ]]; then
    [[ -f $converter ]] || die "$converter is missing; run make first"
    fetch
    convert
fi
echo "$model"
