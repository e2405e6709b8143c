python.extension_module('_stamps', [ 'stamps.cc', 'file_system.cc' ], limited_api
                        : '3.11', install
                        : true, subdir
                        : 'buildcfg/base', )
