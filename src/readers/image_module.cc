#include "readers/image_module.h"

#include <climits>
#include <cstdio>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <stdexcept>

namespace {

void decode(const dlcore_image_request& request) {
  cv::Mat image;
  if (request.file_size > 0 && request.file_size <= INT_MAX) {
    image = cv::imdecode(cv::_InputArray(request.file, static_cast<int>(request.file_size)),
                         cv::IMREAD_COLOR);
  }
  if (image.empty()) throw std::runtime_error("not an image, or a damaged one");
  // Each decoder has its own idea of grey; libpng's even depends on the file's gamma.
  if (request.channels == 1) cv::cvtColor(image, image, cv::COLOR_BGR2GRAY);
  const cv::Size size(request.width > 0 ? request.width : image.cols,
                      request.height > 0 ? request.height : image.rows);
  float* planes = request.make_room(request.context, size.height, size.width);
  if (planes == nullptr) throw std::runtime_error("the resized image is too large");
  for (int channel = request.channels - 1; channel >= 0; --channel) {  // OpenCV's order is BGR
    cv::Mat plane;
    cv::extractChannel(image, plane, channel);
    plane.convertTo(plane, CV_32F);
    cv::Mat target(size, CV_32F, planes);
    cv::resize(plane, target, size, 0, 0, cv::INTER_LINEAR);
    planes += target.total();
  }
}

}  // namespace

bool dlcore_image_decode_1(dlcore_image_request* request) {
  try {
    decode(*request);
    return true;
  } catch (const std::exception& error) {
    std::snprintf(request->error, sizeof request->error, "%s", error.what());
    return false;
  }
}
