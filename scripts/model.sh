#!/usr/bin/env bash
# model.sh HOST_SOURCE NAME TYPE: puts one of the models below into the cache as a GGUF, once, and prints its path.
# TYPE is f16, mmproj for the projector of a vision model, or
# a type of llama-quantize, which must be in the bin/ beside HOST_SOURCE.
source "$(dirname "$0")/common.sh"

name=$2
type=$3
case $name in
SmolLM2-135M-Instruct)
    url=https://huggingface.co/HuggingFaceTB/$name/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac
    declare -A sha256=(
        [config.json]=8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a
        [generation_config.json]=87b916edaaab66b3899b9d0dd0752727dff6666686da0504d89ae0a6e055a013
        [model.safetensors]=5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
        [special_tokens_map.json]=2b7379f3ae813529281a5c602bc5a11c1d4e0a99107aaa597fe936c1e813ca52
        [tokenizer.json]=9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
        [tokenizer_config.json]=4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df
    )
    ;;
granite-3.1-1b-a400m-instruct)
    url=https://huggingface.co/ibm-granite/$name/resolve/0da7a48b0276d500ce5922fd2b33944091fc6c09
    declare -A sha256=(
        [added_tokens.json]=081bdeaf76fc5463cc2e20fbadf17ad9eb569bb5343b120cc64b98840754f96c
        [config.json]=f1b64813debfabeb9cc20f1a13ed8248da6774fe54e532d19912d4b3f2ab335d
        [generation_config.json]=df006c64ad35b18712527cb5130a7a13a4d8a7c5c23653feea59be88e2e2a4ca
        [model.safetensors]=ac02591061f1344027a7e7b11dbb4143f75f166c47dc09b742f5de3ab1dde1d1
        [special_tokens_map.json]=596d752bf46f5cace1f6826b52ed7d913347a4eea0ecce8ab2f869471ca40369
        [tokenizer.json]=ed944c0b3d71e2d651a5ba0f8e7b350faff30031c8e3353de70b12b9c1bf5654
        [tokenizer_config.json]=ab17e0d532ecf47e9d8451939dd81f25dd98c5fba4b6742584549bbf9c1f06b9
    )
    ;;
SmolVLM-256M-Instruct)
    url=https://huggingface.co/HuggingFaceTB/$name/resolve/d039ab0d4b9311b617e8ffec1d06c8464364aeb3
    declare -A sha256=(
        [added_tokens.json]=74135b8664b56088c0006f1c8e848d79a8eba003411f72ebf1dc2ee96227be3a
        [chat_template.json]=12462caec000542ca1bb73cd0ba25aaf320d90335fc46731fa6a8355ea34bd26
        [config.json]=b70fb4bfde88df9eeebc9d8ff523733b8bf70d6c9b06c610325960e06ae9db52
        [generation_config.json]=067a2a54e5f87162ecac6e0e911cc4665fc8f7f3324794ecbac0f76badb56636
        [model.safetensors]=74dea5904032e5ae99a2e0eef5179e6ac0f1dedc3ab0c7c2a5d4d387c843203e
        [preprocessor_config.json]=6cb6e36d6fcb88ca1502c4a26750715dc3e7dedddc9a8f17b27d8d167d1457e7
        [processor_config.json]=e7bff42da73ae9eec9042ef20e066e11f1ee20f025358ff79131e3c0fb549b46
        [special_tokens_map.json]=aa0ff906077086dfa9734a7f97f68c825877a48f9468807be65504495cdeef09
        [tokenizer.json]=5ece781dc8d2b2f3e2f289ca0ae50b17cfc27dd27bfe7971bb8241e0b964331a
        [tokenizer_config.json]=8a68fb58021bc3df79d70f3d5fa79d2e709083872be1f6965cc9bcd12f3ba66a
    )
    ;;
whisper-tiny) # in whisper.cpp's own format, despite its file's ending
    url=https://huggingface.co/openai/$name/resolve/169d4a4341b33bc18d8881c4b69c2e104e1cc0af
    declare -A sha256=(
        [config.json]=ffdccec4f3211f4c63310f2b7098f309fe70f3952cedc5e4d11e43f5b2379b98
        [model.safetensors]=7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395
        [preprocessor_config.json]=9b5cd03a36fbb8a627c64d98a5b5b126ead95a77720723944487311f0110b666
        [vocab.json]=8f680bba319e01a653d2e8a5dbc17a9157179e0576e6ce74ce0c06356c6e24f9
    )
    ;;
*) die "there is no model '$name'; there are SmolLM2-135M-Instruct, granite-3.1-1b-a400m-instruct, SmolVLM-256M-Instruct and whisper-tiny" ;;
esac
download=$cache/models/$name
f16_model=$cache/models/$name-f16.gguf
model=$cache/models/$name-$type.gguf
converter=$1/convert_hf_to_gguf.py
quantiser=$(dirname "$1")/bin/llama-quantize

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
    say "converting $name to $f16_model"
    # -B: Python must leave no bytecode in llama.cpp's source.
    local command=("$converter" "$download" --outtype f16 --outfile)
    [[ $name != whisper-* ]] || command=("$root/scripts/convert_whisper.py" "$download")
    "$python" -B "${command[@]}" "$download/model.gguf" >"$log" 2>&1 || die "the conversion failed; see $log"
    if [[ $name == SmolVLM-* ]]; then
        "$python" -B "$converter" "$download" --mmproj --outtype f16 --outfile "$cache/models/$name-mmproj.gguf" \
            >"$log" 2>&1 || die "the conversion failed; see $log"
    fi
    mv "$download/model.gguf" "$f16_model"
    rm -rf "$download"
}

quantise() {
    local log=$model.log
    say "quantising $name to $model"
    "$quantiser" "$f16_model" "$model.part" "$type" >"$log" 2>&1 || die "the quantisation failed; see $log"
    mv "$model.part" "$model"
    rm "$log"
}

lock "$download"
if [[ ! -f $f16_model ]]; then
    [[ -f $converter ]] || die "$converter is missing; run make first"
    fetch
    convert
fi
[[ -f $model ]] || quantise
echo "$model"
