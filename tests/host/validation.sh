#!/usr/bin/env bash
# Silence from the validation layers means something only if they are on and can fail a test.
source "$(dirname "$0")/common.sh"

ulimit -c 0
exits $((128 + $(kill -l TRAP))) "$build/tests/host/invalid-vulkan-call"
prints 'VUID-VkApplicationInfo-sType-sType'
