"""The first run: a generated sample world, taken through training, signing, serving and a device."""
