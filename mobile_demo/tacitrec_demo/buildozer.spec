# `python -m tacitrec_demo.stage` copies this file beside the app. It is untested on a device.

[app]
title = tacitrec
package.name = demo
package.domain = org.tacitrec
version = 0.3.0

source.dir = .
source.include_exts = py,json,bundle

# python-for-android does not follow every dependency, so each is named. There is no onnxruntime: the app
# ranks with numpy. There is no cryptography: tuf checks Ed25519 without it, and the history has no key.
# The SDK uses hooks of tuf that are not public, so it is pinned, as in constraints.txt.
requirements = python3,sqlite3,openssl,kivy,filetype,numpy,filelock==4.7.0,tuf==7.0.1,securesystemslib==1.6.0,urllib3==2.8.1,certifi

orientation = portrait
fullscreen = 0
android.presplash_color = #F7F4EE

android.permissions = INTERNET
# Android would otherwise copy the history to the user's cloud backup.
android.allow_backup = False
# What the Play Store asks of new apps, with the NDK that buildozer's manual pairs with it.
android.api = 36
android.ndk = 29
# numpy's recipe needs 24.
android.minapi = 24
android.ndk_api = 24
android.archs = arm64-v8a

# Release 2026.05.09 stops on the Android wheel of charset-normalizer, which Kivy's recipe brings in
# (https://github.com/kivy/buildozer/issues/2051). The fix is on this branch.
p4a.branch = develop

[buildozer]
log_level = 1
