# dlcore. The buildcfg-* dependencies and protoc are the ones that ./configure chose.
cpp = meson.get_compiler('cpp')
for_windows = host_machine.system() == 'windows'
blas = dependency('buildcfg-blas', method: 'pkg-config', required: not for_windows)
protobuf = dependency('buildcfg-protobuf', method: 'pkg-config')
opencv = dependency('buildcfg-opencv', method: 'pkg-config', required: false)
libzip = dependency('buildcfg-libzip', method: 'pkg-config', required: false)
mpi = dependency('buildcfg-mpi', method: 'pkg-config', required: false)
zlib = dependency('buildcfg-zlib', method: 'pkg-config')
one_bit_sgd = meson.get_external_property('1bitsgd', false)
asynchronous_sgd = meson.get_external_property('asgd', false)
threads = dependency('threads')
dl = cpp.find_library('dl', required: false)

cuda = dependency('buildcfg-cuda', method: 'pkg-config', required: false)
cudnn = dependency('buildcfg-cudnn', method: 'pkg-config', required: false)
cublas = dependency('buildcfg-cublas', method: 'pkg-config', required: false)
nvml = dependency('buildcfg-nvml', method: 'pkg-config', required: false)

if for_windows
  if host_machine.cpu_family() != 'x86_64'
    error('dlcore for Windows needs --host=x86_64-w64-mingw32')
  endif
  # With MinGW's runtime linked in, only Windows' own DLLs are needed.
  add_project_link_arguments('-static', language: 'cpp')
  add_project_arguments('-D_USE_MATH_DEFINES', language: 'cpp')
  # On Windows, GCC spills AVX registers with aligned moves to a stack that it has not always
  # aligned for them. The assembler can write unaligned moves instead, which are as fast.
  if cpp.get_id() == 'gcc'
    add_project_arguments('-Wa,-muse-unaligned-vector-move', language: 'cpp')
  endif
endif

public_headers = include_directories('include')
headers = [public_headers, include_directories('.')]

schemas = []
foreach folder, name : {'formats/onnx': 'onnx', 'formats/caffe': 'caffe_weights', 'formats/cntk': 'cntk'}
  schemas += custom_target(
    input: folder / name + '.proto',
    output: [name + '.pb.cc', name + '.pb.h'],
    command: [
      find_program('protoc'),
      '--proto_path=' + meson.current_source_dir() / folder,
      '--cpp_out=lite:@OUTDIR@',
      meson.current_source_dir() / folder / '@PLAINNAME@',
    ],
  )
endforeach

# Name, floats in a register, rows of sums that fit the registers, compiler flags, and the further
# flags of the integer kernels.
if host_machine.cpu_family() == 'x86_64'
  instruction_sets = {
    'baseline': ['sse2', 4, 4, [], []],
    'avx2': ['avx2', 8, 6, ['-mavx2', '-mfma'], []],
    'avx512': ['avx512', 16, 12, ['-mavx512f', '-mfma'], ['-mavx512vnni']],
  }
else
  instruction_sets = {'baseline': ['generic', 4, 8, [], []]}
endif
float_kernels = ['cpu/simd_kernels.cc', 'cpu/simd_paired.cc', 'cpu/simd_product.cc', 'cpu/simd_rows.cc']
kernels = []
foreach namespace, facts : instruction_sets
  kinds = {
    'kernels-': [float_kernels, []],
    'integer-kernels-': [['cpu/simd_integers.cc'], facts[4]],
  }
  foreach kind, parts : kinds
    kernels += static_library(
      kind + facts[0],
      parts[0],
      cpp_args: [
        '-DSIMD_SET=' + namespace,
        '-DSIMD_NAME="@0@"'.format(facts[0]),
        '-DSIMD_LANES=@0@'.format(facts[1]),
        '-DSIMD_ROWS=@0@'.format(facts[2]),
        '-ffp-contract=fast',
        '-fno-math-errno',
        facts[3],
        parts[1],
      ],
      include_directories: headers,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    )
  endforeach
endforeach

exports = meson.current_source_dir() / 'api/exports.map'
only_the_c_api = ['-Wl,--version-script=' + exports]

if for_windows
  library_settings = {'name_prefix': ''}
  subdir('windows')
else
  library_settings = {'link_args': only_the_c_api, 'link_depends': exports, 'soversion': 0}
endif

libdlcore = shared_library(
  'dlcore',
  schemas,
  files(
    'api/boundary.cc',
    'api/inference.cc',
    'api/properties.cc',
    'api/tensors.cc',
    'api/training.cc',
    'base/error.cc',
    'base/file.cc',
    'base/module.cc',
    'base/system_@0@.cc'.format(host_machine.system()),
    'base/text.cc',
    'cpu/attention.cc',
    'cpu/batch_convolution.cc',
    'cpu/blas.cc',
    'cpu/buffer_pool.cc',
    'cpu/depthwise.cc',
    'cpu/direct.cc',
    'cpu/im2col.cc',
    'cpu/integer_product.cc',
    'cpu/own_product.cc',
    'cpu/paired.cc',
    'cpu/pooling.cc',
    'cpu/simd.cc',
    'cpu/thread_pool.cc',
    'cpu/winograd.cc',
    'cuda/device.cc',
    'cuda/device_values.cc',
    'formats/caffe/fillers.cc',
    'formats/caffe/layer.cc',
    'formats/caffe/layer_types.cc',
    'formats/caffe/model_layers.cc',
    'formats/caffe/plain_layers.cc',
    'formats/caffe/prototxt.cc',
    'formats/caffe/pruning.cc',
    'formats/caffe/reader.cc',
    'formats/caffe/training_setup.cc',
    'formats/caffe/weights.cc',
    'formats/cntk/arithmetic_operations.cc',
    'formats/cntk/axis_operations.cc',
    'formats/cntk/composite.cc',
    'formats/cntk/dictionary.cc',
    'formats/cntk/operand.cc',
    'formats/cntk/reader.cc',
    'formats/cntk/recurrence.cc',
    'formats/cntk/rnn_stack.cc',
    'formats/cntk/scope.cc',
    'formats/cntk/sequence_operations.cc',
    'formats/cntk/window_operations.cc',
    'formats/formats.cc',
    'formats/npy.cc',
    'formats/onnx/pruning.cc',
    'formats/onnx/reader.cc',
    'formats/onnx/writer.cc',
    'graph/builder.cc',
    'graph/convolution.cc',
    'graph/graph.cc',
    'graph/selection.cc',
    'graph/window.cc',
    'ops/activation.cc',
    'ops/attention.cc',
    'ops/batch_norm.cc',
    'ops/binary.cc',
    'ops/channel_shuffle.cc',
    'ops/channels_last.cc',
    'ops/composer.cc',
    'ops/control_flow.cc',
    'ops/convolution.cc',
    'ops/dropout.cc',
    'ops/execute.cc',
    'ops/indexing.cc',
    'ops/integer_product.cc',
    'ops/interface/backward.cc',
    'ops/interface/call.cc',
    'ops/interface/device_call.cc',
    'ops/interface/element_types.cc',
    'ops/loss.cc',
    'ops/movement.cc',
    'ops/normalization.cc',
    'ops/ordering.cc',
    'ops/pooling.cc',
    'ops/product.cc',
    'ops/qlinear.cc',
    'ops/quantize.cc',
    'ops/recurrent.cc',
    'ops/reduce.cc',
    'ops/resize.cc',
    'ops/scattering.cc',
    'ops/shape.cc',
    'ops/softmax.cc',
    'ops/sum_to.cc',
    'ops/table.cc',
    'ops/trigonometry.cc',
    'ops/unary.cc',
    'ops/unpooling.cc',
    'passes/analysis.cc',
    'passes/attention.cc',
    'passes/fuse.cc',
    'passes/idioms.cc',
    'passes/layout.cc',
    'passes/matcher.cc',
    'passes/products.cc',
    'passes/shuffles.cc',
    'passes/simplify.cc',
    'passes/standard.cc',
    'readers/dataset.cc',
    'readers/gzip.cc',
    'readers/idx.cc',
    'readers/image.cc',
    'readers/image_list.cc',
    'readers/lines.cc',
    'readers/mean.cc',
    'readers/open.cc',
    'readers/text_format.cc',
    'runtime/advice.cc',
    'runtime/control_flow.cc',
    'runtime/model.cc',
    'runtime/session.cc',
    'tensor/convert.cc',
    'tensor/copy.cc',
    'tensor/shape.cc',
    'tensor/tensor.cc',
    'train/asynchronous.cc',
    'train/batches.cc',
    'train/checkpoint.cc',
    'train/exchange.cc',
    'train/gradients.cc',
    'train/network.cc',
    'train/one_bit.cc',
    'train/optimizer.cc',
    'train/parameter_store.cc',
    'train/prepare.cc',
    'train/ranks.cc',
    'train/schedule.cc',
    'train/settings.cc',
    'train/shards.cc',
    'train/trainer.cc',
    'train/weights.cc',
  ),
  cpp_args: [
    '-DDLCORE_BUILDING',
    '-DDLCORE_VERSION="@0@"'.format(meson.project_version()),
    '-DDLCORE_OPENCV_VERSION="@0@"'.format(opencv.found() ? opencv.version() : ''),
    '-DDLCORE_HAS_LIBZIP=@0@'.format(libzip.found()),
    '-DDLCORE_HAS_MPI=@0@'.format(mpi.found()),
    '-DDLCORE_HAS_1BITSGD=@0@'.format(one_bit_sgd),
    '-DDLCORE_HAS_ASGD=@0@'.format(asynchronous_sgd),
    '-DDLCORE_HAS_CUDA=@0@'.format(cuda.found()),
    # Nothing reads errno or the floating-point flags, and keeping them stops loops vectorising.
    '-fno-math-errno',
    '-fno-trapping-math',
  ],
  include_directories: headers,
  dependencies: [blas, protobuf, zlib, threads, dl],
  link_with: kernels,
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  kwargs: library_settings,
)

# Heavy libraries sit behind modules, which the library loads on first use.
modules = {
  'image': [['readers/image_module.cc'], [opencv]],
  'zip': [['readers/zip_module.cc'], [libzip]],
  'mpi': [['train/mpi_module.cc'], [mpi]],
}
if cuda.found()
  add_languages('cuda', native: false)
  cuda_sources = ['cuda/cuda_module.cc', 'cuda/gpu.cc', 'cuda/kernels.cu']
  cuda_sources += cudnn.found() ? ['cuda/cudnn.cc'] : []
  cuda_sources += cublas.found() ? ['cuda/cublas.cc'] : []
  modules += {'cuda': [cuda_sources, [cuda, cudnn, cublas, nvml]]}
endif
built_modules = []
foreach name, parts : modules
  if not parts[1][0].found()
    continue
  endif
  libraries = []
  foreach library : parts[1]
    libraries += library.as_system()
  endforeach
  built_modules += shared_module(
    name,
    parts[0],
    name_prefix: '',
    include_directories: headers,
    cpp_args: [
      '-DDLCORE_HAS_CUDNN=@0@'.format(cudnn.found()),
      '-DDLCORE_HAS_CUBLAS=@0@'.format(cublas.found()),
      '-DDLCORE_HAS_NVML=@0@'.format(nvml.found()),
    ],
    cuda_args: ['-std=c++17'],
    dependencies: [libraries, dl],
    link_language: 'cpp',
    link_args: only_the_c_api,
    link_depends: exports,
    gnu_symbol_visibility: 'inlineshidden',
    install: true,
    install_dir: get_option('libdir') / 'dlcore',
  )
endforeach

executable(
  'dlcore',
  files(
    'cli/convert.cc',
    'cli/info.cc',
    'cli/inputs.cc',
    'cli/library.cc',
    'cli/main.cc',
    'cli/options.cc',
    'cli/run.cc',
    'cli/system_@0@.cc'.format(host_machine.system()),
    'cli/train.cc',
  ),
  include_directories: headers,
  link_with: libdlcore,
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)

install_headers('include/dlcore.h')

# Written from flags and not from the target, whose dependencies have private names.
import('pkgconfig').generate(
  name: 'dlcore',
  description: 'Runs ONNX, CNTK and Caffe networks',
  libraries: ['-L${libdir}', for_windows ? [] : '-Wl,-rpath,${libdir}', '-ldlcore'],
)

self_check = executable(
  'self-check',
  '../tests/core/self_check.cc',
  include_directories: public_headers,
  link_with: libdlcore,
)
checks = {'cpu': 'runs and trains on the CPU', 'simulated-cuda': 'CUDA kernels match on the CPU'}
if cuda.found()
  checks += {'cuda': 'CUDA kernels match on the GPU'}
endif
foreach device, title : checks
  test(
    title,
    self_check,
    args: device,
    env: {'DLCORE_MODULE_DIR': meson.current_build_dir()},
    depends: built_modules,
    timeout: 300,
  )
endforeach
