# `python -m tacitrec_demo.stage` copies this file beside the app. It is untested on a device.

[app]
title = tacitrec
package.name = demo
package.domain = org.tacitrec
version = 0.2.0

source.dir = .
source.include_exts = py,json,bundle

# python-for-android does not follow every dependency, so each is named. There is no onnxruntime: the app
# ranks with numpy. There is no cryptography: tuf checks Ed25519 without it, and the history has no key.
requirements = python3,sqlite3,openssl,kivy,filetype,numpy,tuf,securesystemslib,urllib3,certifi

orientation = portrait
fullscreen = 0
android.presplash_color = #F7F4EE

android.permissions = INTERNET
# Android would otherwise copy the history to the user's cloud backup.
android.allow_backup = False
# numpy's recipe needs 24.
android.minapi = 24
android.ndk_api = 24
android.archs = arm64-v8a

[buildozer]
log_level = 1
