cordon_library(cordon_image DIRS .
  USES cordon_base cordon_digest cordon_gofer_server cordon_layer cordon_oci_json cordon_text)
